// The header: which model this is, what it runs on, and whether it can be reached.

import { describe } from './api.js';
import { $, count } from './dom.js';
import { showDefaults } from './settings.js';

const RETRY_MS = 1000;
let retry;

function set(state, text) {
  Object.assign($('status'), { textContent: text, title: text }).dataset.state = state;
}

export const isReady = () => $('status').dataset.state === 'ready';

/** Asks the server about itself, and keeps asking while it loads or is away. */
export async function check() {
  try {
    const { model, backend, context, defaults } = await describe();
    document.title = $('model').textContent = model;
    set('ready', `${backend} · context of ${count(context, 'token')}`);
    showDefaults(defaults);
  } catch ({ status, message }) {
    set('waiting', { 401: 'An API key is needed', 503: 'Loading the model…' }[status] ?? message);
    clearTimeout(retry);
    if (status !== 401) retry = setTimeout(check, RETRY_MS);
  }
}
