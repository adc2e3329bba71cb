// The next message of each chat: its text, and the pictures and files that come by button, paste and drop.

import { $, element, iconButton, submits, toast } from './dom.js';
import * as files from './files.js';
import * as pictures from './pictures.js';
import { keepUp } from './scroll.js';
import { parse, perTab } from './storage.js';

const PREFIX = 'draft:';
const input = $('input');

/** The drafts by key, also those that the storage refused. */
const drafts = new Map();
let key;
let reading = 0;
let sees = false;

function draftOf(name) {
  return drafts.get(name) ?? { content: '', pictures: [], files: [], ...parse(perTab.get(name)) };
}

function change(name, changes) {
  drafts.set(name, { ...draftOf(name), ...changes });
  perTab.set(name, JSON.stringify(drafts.get(name)));
}

/** Shows a chat's draft. All chats that have not begun share one. */
export function open(chat) {
  key = PREFIX + (chat.messages.length ? chat.id : 'new');
  show();
}

export const draft = () => draftOf(key);

/** Adds to the draft, which keeps what it has. */
export function append({ content = '', pictures: images = [], files: texts = [] }, name = key) {
  const old = draftOf(name);
  change(name, {
    content: [old.content, content].filter(Boolean).join('\n\n'), pictures: [...old.pictures, ...images], files: [...old.files, ...texts],
  });
  show();
}

/** Returns the stored drafts, which name their pictures. */
export const storedDrafts = () => perTab.keys().filter((name) => name.startsWith(PREFIX)).map(perTab.get);

/** Says whether the chosen model sees. */
export function allowPictures(allowed) {
  sees = allowed;
  $('attach').title = $('attach').ariaLabel = sees ? 'Add images or text files' : 'Add text files';
}

// On a phone, focus would cover the reply with the keyboard.
export function focus() {
  if (!matchMedia('(pointer: coarse)').matches) input.focus();
}

function show() {
  const chip = (list, item, shown, label) => element('li', {}, [shown, iconButton('close', label, () => {
    change(key, { [list]: draft()[list].filter((other) => other !== item) });
    show();
  })]);
  drafts.set(key, draft());
  $('attachments').replaceChildren(
    ...draft().pictures.map((id) => chip('pictures', id, pictures.view(id), 'Remove image')),
    ...draft().files.map((file) => chip('files', file, element('span', { title: file.name }, files.label(file)), 'Remove file')),
  );
  input.value = draft().content;
  resize();
}

function resize() {
  input.style.height = 'auto';
  input.style.height = `${input.scrollHeight}px`;
  keepUp();
}

async function read(file) {
  if (!file.type.startsWith('image/') || file.type === 'image/svg+xml') return { files: [await files.read(file)] };
  if (!sees) throw new Error('this model reads only text');
  const { id, stored } = await pictures.add(file);
  if (!stored) toast("This browser's storage is full or turned off, so the image lasts only as long as this tab.");
  return { pictures: [id] };
}

async function take(given) {
  const name = key;
  const refusals = [];
  reading++;
  for (const file of given) {
    await read(file).then((part) => append(part, name), (error) => refusals.push(`${file.name} was not added: ${error.message}.`));
  }
  reading--;
  if (refusals.length) toast(refusals.join(' '));
}

/** Calls send with the draft, which it reports having taken or not. */
export function connect(send) {
  $('composer').onsubmit = (event) => {
    event.preventDefault();
    const name = key;
    if (reading > 0 || !send(draft())) return;
    drafts.delete(name);
    perTab.remove(name);
    show();
  };
}

input.oninput = () => {
  change(key, { content: input.value });
  resize();
};
input.onkeydown = (event) => {
  if (!submits(event)) return;
  event.preventDefault();
  $('composer').requestSubmit();
};
input.onpaste = (event) => {
  // Text copied from an office program comes with a picture of itself.
  const { files: pasted, types } = event.clipboardData;
  if (!pasted.length || (types.includes('text/plain') && types.includes('text/html'))) return;
  event.preventDefault();
  take([...pasted]);
};
$('attach').onclick = () => $('attach-file').click();
$('attach-file').onchange = ({ target }) => {
  take([...target.files]);
  target.value = '';
};
addEventListener('dragover', (event) => {
  if (event.dataTransfer.types.includes('Files')) event.preventDefault();
});
addEventListener('drop', (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  take([...event.dataTransfer.files]);
});

// An earlier release kept one draft, which a tab still has when the bundle is replaced under it.
if (perTab.get('draft')) change(`${PREFIX}new`, { content: perTab.get('draft') });
perTab.remove('draft');
