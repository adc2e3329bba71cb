// The settings dialog. Its fields are named as in a request, and are stored as the text that was typed.

import { $, toast } from './dom.js';
import { lasting, parse } from './storage.js';

const KEY = 'settings';
const dialog = $('settings');
const form = dialog.querySelector('form');
const fields = [...form.querySelectorAll('input, select, textarea')];
const unlabelled = fields.filter((field) => !field.placeholder);

let values = {};

/** Reads the stored settings, which another tab may have changed. */
export function load() {
  values = { ...values, ...parse(lasting.get(KEY)) };
  applyTheme();
}

const value = (name) => (typeof values[name] === 'string' ? values[name] : '');

function applyTheme() {
  document.documentElement.dataset.theme = value('theme');
}

/** Shows the server's defaults in the empty fields. */
export function showDefaults(defaults) {
  for (const field of unlabelled) {
    const number = defaults[field.name];
    if (Number.isFinite(number)) field.placeholder = String(Number(number.toPrecision(4)));
  }
}

/** Returns the body of a request for a reply to messages. */
export function requestFor(messages) {
  const system = value('system').trim() ? [{ role: 'system', content: value('system') }] : [];
  const body = { messages: [...system, ...messages] };
  for (const { name, type } of fields) if (type === 'number' && value(name)) body[name] = Number(value(name));
  if (value('reasoning_effort')) body.reasoning_effort = value('reasoning_effort');
  return body;
}

$('open-settings').onclick = () => {
  for (const field of fields) field.value = value(field.name);
  dialog.showModal();
};

form.elements.cancel.onclick = () => dialog.close();

form.onsubmit = (event) => {
  event.preventDefault();
  values = { ...values, ...Object.fromEntries(new FormData(form)), version: 1 };
  if (!lasting.set(KEY, JSON.stringify(values))) toast('The storage is full or turned off, so these settings will not outlast this tab.');
  applyTheme();
  dialog.close();
};
