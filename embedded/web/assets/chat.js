// A chat is a tree of messages, so that an edit or a new reply keeps what it replaces.
// Each message names its parent by index, and chat.leaf is the last one shown.
// docs/development/format.md specifies this format. Later releases must keep reading it.

import { isFile } from './files.js';

export const VERSION = 1;
const ROOT = -1;

// crypto.randomUUID exists only on HTTPS and loopback.
export const randomID = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(36)).join('');

export const newChat = () => ({ version: VERSION, id: randomID(), updated: Date.now(), messages: [], leaf: ROOT });

/** Reports whether a stored value is a chat that this release can show and save again. */
export function isChat(chat) {
  const before = (index, limit) => Number.isInteger(index) && index >= ROOT && index < limit;
  const isList = (list, isItem) => list === undefined || (Array.isArray(list) && list.every(isItem));
  const isMessage = (m, index) => ['user', 'assistant'].includes(m?.role) && typeof m.content === 'string' && before(m.parent, index)
    && ['reasoning', 'model', 'finish', 'error'].every((name) => typeof (m[name] ?? '') === 'string')
    && isList(m.pictures, (id) => typeof id === 'string') && isList(m.files, isFile);
  return chat?.version === VERSION && typeof chat.id === 'string' && Number.isFinite(chat.updated)
    && Array.isArray(chat.messages) && chat.messages.every(isMessage) && before(chat.leaf, chat.messages.length) && chat.leaf !== ROOT;
}

/** Returns the messages that are shown, or those up to another, oldest first. */
export function thread(chat, last = chat.leaf) {
  const messages = [];
  for (let i = last; i !== ROOT; i = chat.messages[i].parent) messages.push(chat.messages[i]);
  return messages.reverse();
}

/** Adds a message and makes it the last one shown. */
export function add(chat, parent, role, { content = '', pictures = [], files = [] } = {}) {
  const message = { id: randomID(), parent, role, content, ...(pictures.length > 0 && { pictures }), ...(files.length > 0 && { files }) };
  chat.leaf = chat.messages.push(message) - 1;
  chat.updated = Math.max(Date.now(), chat.updated + 1);
  return message;
}

export const isEmpty = ({ content, pictures = [], files = [] }) => !content.trim() && !pictures.length && !files.length;

/** Takes in another tab's copy of a chat: the messages that it adds or has more of, and if it is the later, its view. */
export function merge(chat, copy) {
  const places = [];
  for (const theirs of copy.messages) {
    const parent = places[theirs.parent] ?? ROOT;
    // The first release gave messages no id.
    const isSame = (m) => m.id === theirs.id && (m.id || (m.parent === parent && m.role === theirs.role && m.content === theirs.content));
    const place = chat.messages.findIndex(isSame);
    const ours = chat.messages[place];
    if (ours && theirs.revision > (ours.revision ?? 0)) Object.assign(ours, { writing: undefined, skipped: undefined }, theirs, { parent });
    places.push(ours ? place : chat.messages.push({ ...theirs, parent }) - 1);
  }
  if (copy.updated >= chat.updated) Object.assign(chat, { leaf: places[copy.leaf], updated: copy.updated });
}

/** Reports whether a reply says that the chat was full. The first release kept only the server's words. */
export const isFull = (reply) => reply?.finish === 'full' || (reply?.finish === 'error' && /exceeds the .*context size/.test(reply.error));

/** Reports whether a reply says that the server would not take its question, which is then not sent again. */
export const isRefusal = (reply) => isFull(reply) || reply?.finish === 'refused';

/** Returns how many of a thread's first messages the model is no longer shown. */
export const skipped = (messages) => messages.findLast((m, i) => Number.isInteger(m.skipped) && m.skipped < i)?.skipped ?? 0;

/** Returns a message and the others that were written in its place. */
export const versions = (chat, message) => chat.messages.filter((m) => m.parent === message.parent);

/** Shows a message, followed by the latest of what came after it. */
export function choose(chat, message) {
  for (let i = chat.messages.indexOf(message); i >= 0; i = chat.messages.findLastIndex((m) => m.parent === chat.leaf)) chat.leaf = i;
}

export function title(chat) {
  const [{ content, files }] = thread(chat);
  return content.trim().slice(0, 100) || files?.[0]?.name || 'Image';
}
