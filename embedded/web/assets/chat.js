// A chat is a tree of messages, so that an edit or a new reply keeps what it replaces.
// Each message names its parent by index, and chat.leaf is the last one shown.
// docs/web.md specifies this format. Later releases must keep reading it.

export const VERSION = 1;
const ROOT = -1;

// crypto.randomUUID exists only on HTTPS and loopback.
export const randomID = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(36)).join('');

export const newChat = () => ({ version: VERSION, id: randomID(), updated: Date.now(), messages: [], leaf: ROOT });

/** Reports whether a stored value is a chat that this release can show and save again. */
export function isChat(chat) {
  const before = (index, limit) => Number.isInteger(index) && index >= ROOT && index < limit;
  const isMessage = (m, index) => ['user', 'assistant'].includes(m?.role) && typeof m.content === 'string' && before(m.parent, index)
    && ['reasoning', 'model', 'finish', 'error'].every((name) => typeof (m[name] ?? '') === 'string')
    && Array.isArray(m.pictures ?? []) && (m.pictures ?? []).every((id) => typeof id === 'string');
  return chat?.version === VERSION && typeof chat.id === 'string' && Number.isFinite(chat.updated)
    && Array.isArray(chat.messages) && chat.messages.every(isMessage) && before(chat.leaf, chat.messages.length) && chat.leaf !== ROOT;
}

/** Returns the messages that are shown, oldest first. */
export function thread(chat) {
  const messages = [];
  for (let i = chat.leaf; i !== ROOT; i = chat.messages[i].parent) messages.push(chat.messages[i]);
  return messages.reverse();
}

/** Adds a message and makes it the last one shown. */
export function add(chat, parent, role, content, pictures = []) {
  const message = { parent, role, content, ...(pictures.length > 0 && { pictures }) };
  chat.leaf = chat.messages.push(message) - 1;
  chat.updated = Date.now();
  return message;
}

/** Returns a message and the others that were written in its place. */
export const versions = (chat, message) => chat.messages.filter((m) => m.parent === message.parent);

/** Shows a message, followed by the latest of what came after it. */
export function choose(chat, message) {
  for (let i = chat.messages.indexOf(message); i >= 0; i = chat.messages.findLastIndex((m) => m.parent === chat.leaf)) chat.leaf = i;
}

export const title = (chat) => thread(chat)[0].content.trim().slice(0, 100) || 'Image';
