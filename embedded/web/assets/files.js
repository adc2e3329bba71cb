// Text files that go with a message. Each is {name, text}.

import { count, element } from './dom.js';

// That is more than most contexts hold, and a tenth of the browser's storage.
const MAX_BYTES = 512 << 10;

export const isFile = (file) => typeof file?.name === 'string' && typeof file.text === 'string';

/** Reads a file as editors and Windows save them, or throws why it cannot. */
export async function read(file) {
  const start = new Uint8Array(await file.slice(0, MAX_BYTES).arrayBuffer());
  const text = decode(start).replace(/\r\n?/g, '\n');
  if (/[\0-\x06]/.test(text) || text.startsWith('%PDF-')) throw new Error('it is not a text file');
  if (file.size > MAX_BYTES) throw new Error(`it is over the limit of ${MAX_BYTES >> 10} KiB`);
  if (!text.trim()) throw new Error('it is empty');
  return { name: file.name, text };
}

function decode(bytes) {
  const marked = { '255,254': 'utf-16le', '254,255': 'utf-16be' }[bytes.subarray(0, 2).join()];
  try {
    return new TextDecoder(marked ?? 'utf-8', { fatal: !marked }).decode(bytes);
  } catch {
    return new TextDecoder('windows-1252').decode(bytes);
  }
}

/** Returns a file as the model reads it. */
export function forPrompt({ name, text }) {
  const fence = '`'.repeat((text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), 3));
  return `File: ${name}\n${fence}\n${text.replace(/\n$/, '')}\n${fence}`;
}

export const label = ({ name, text }) => `${name} · ${count(text.trimEnd().split('\n').length, 'line')}`;

export const view = (file) => element('details', { className: 'file' }, [element('summary', {}, label(file)), element('pre', {}, file.text)]);
