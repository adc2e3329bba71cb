// The choice among a server's models.

import { listModels } from './api.js';
import { $, element } from './dom.js';
import { lasting } from './storage.js';

// Servers under two prefixes of one host have different models.
const KEY = `model:${location.pathname}`;
const picker = $('models');
let several = false;

/** Returns the name for requests, or undefined where the server has only one model. */
export const chosen = () => (several && picker.value) || undefined;

/** Reads the server's models, and offers a choice if more than one can chat. */
export async function refresh(asksForKey) {
  const { names, total } = await listModels(asksForKey);
  const wanted = picker.value || lasting.get(KEY);
  several = total > 1;
  picker.replaceChildren(...names.map((name) => element('option', { value: name, selected: name === wanted }, name)));
  picker.hidden = names.length < 2;
  $('model').classList.toggle('spoken', !picker.hidden);
}

/** Calls changed when the user chooses another model. */
export function connect(changed) {
  picker.onchange = () => {
    lasting.set(KEY, picker.value);
    changed();
  };
}
