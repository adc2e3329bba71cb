// Talks to the server. URLs are relative, so the page works under any prefix.

import { $ } from './dom.js';
import { lasting, parse, perTab } from './storage.js';

// Servers under two prefixes of one host may have different keys.
const KEY_NAME = `key:${location.pathname}`;
const PARSE_TIMEOUT_MS = 10_000;
let key = perTab.get(KEY_NAME) ?? lasting.get(KEY_NAME);
let asking;

/** Asks for the API key, and resolves to whether one was given. */
function askForKey() {
  const dialog = $('unlock');
  const form = dialog.querySelector('form');
  form.reset();
  $('key-refused').hidden = !key;
  form.onsubmit = (event) => {
    event.preventDefault();
    key = form.elements.key.value.trim();
    for (const area of [lasting, perTab]) area.remove(KEY_NAME);
    (form.elements.remember.checked ? lasting : perTab).set(KEY_NAME, key);
    dialog.close('given');
  };
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === 'given');
  });
}

const disconnected = (message) => Object.assign(new Error(message), { disconnected: true });

/** Returns a successful response, or throws an error to show, with what the server told. With asks, it may ask for the key. */
async function request(path, { asks, ...options } = {}) {
  for (;;) {
    const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
    const response = await fetch(path, { ...options, headers, cache: 'no-store' }).catch(() => {
      throw disconnected('The server cannot be reached.');
    });
    if (response.ok) return response;
    const { status } = response;
    const error = parse(await response.text())?.error;
    const retry = status === 401 && asks && await (asking ??= askForKey().finally(() => { asking = null; }));
    if (!retry) throw failure({ message: `The server answered with status ${status}.`, ...error, code: status });
  }
}

const failure = ({ message, code, n_prompt_tokens: tokens, n_ctx: context }) => Object.assign(new Error(message), { status: code, tokens, context });

const post = (path, body, options) => request(path, {
  method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body), ...options,
});

/** Returns the blocks of a text. */
export async function parseMarkdown(text) {
  return (await (await post('page/markdown', { text }, { signal: AbortSignal.timeout(PARSE_TIMEOUT_MS) })).json()).blocks ?? [];
}

/** Returns the names of the models that can chat, and how many models there are in all. */
export async function listModels(asks) {
  const { models } = await (await request('v1/models', { asks })).json();
  return { names: models.filter((m) => m.capabilities.includes('completion')).map((m) => m.name), total: models.length };
}

/** Returns a model's name, its backend, its context length, the default sampling settings and whether it sees. That loads it. */
export async function describe(model) {
  const props = await (await request(model ? `props?${new URLSearchParams({ model })}` : 'props')).json();
  const { n_ctx: context, params: defaults } = props.default_generation_settings;
  return { model: props.model_alias, backend: props.backend, context, defaults, sees: Boolean(props.modalities?.vision) };
}

/** Yields the chunks of a chat completion. */
export async function* complete(body, signal) {
  const response = await post('v1/chat/completions', { ...body, stream: true }, { signal, asks: true });
  for await (const line of lines(response)) {
    if (!line.startsWith('data:')) continue;
    const data = line.slice('data:'.length).trim();
    if (data === '[DONE]') return;
    const chunk = JSON.parse(data);
    if (chunk.error) throw failure(chunk.error);
    yield chunk;
  }
  throw disconnected('The connection ended before the reply did.');
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const parts = (rest + value).split('\n');
    rest = parts.pop();
    yield* parts;
  }
}
