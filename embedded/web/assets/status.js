// The header: which model this is, what it runs on, and whether it can be reached.

import { describe } from './api.js';
import { allowPictures } from './composer.js';
import { $, count } from './dom.js';
import * as models from './models.js';
import { showDefaults } from './settings.js';

const RETRY_MS = 1000;
let retry;
/** Counts the checks, so that a slow answer about an earlier choice is dropped. */
let latest = 0;
let length;
let onReady;

function set(state, text) {
  Object.assign($('status'), { textContent: text, title: text }).dataset.state = state;
  $('enter-key').hidden = state !== 'locked';
}

export const isReady = () => $('status').dataset.state === 'ready';

export const contextLength = () => length;

/** Asks the server about itself, and keeps asking while it loads or is away. */
export async function check(asksForKey = false) {
  const mine = ++latest;
  try {
    await models.refresh(asksForKey);
    if (models.chosen() && mine === latest) set('waiting', 'Loading the model…');
    const { model, backend, context, defaults, sees } = await describe(models.chosen());
    if (mine !== latest) return;
    document.title = $('model').textContent = model;
    set('ready', `${backend} · context of ${count(context, 'token')}`);
    showDefaults(defaults);
    allowPictures(sees);
    length = context;
    onReady();
  } catch ({ status, message }) {
    if (mine !== latest) return;
    set(status === 401 ? 'locked' : 'waiting', { 401: 'An API key is needed', 503: 'Loading the model…' }[status] ?? message);
    clearTimeout(retry);
    // A model that fails to load would be tried again each time.
    if (status !== 401 && status !== 500) retry = setTimeout(check, RETRY_MS, asksForKey);
  }
}

/** Connects the controls. ready is called whenever the server has answered. */
export function connect(ready) {
  onReady = ready;
  models.connect(check);
  $('enter-key').onclick = () => check(true);
}
