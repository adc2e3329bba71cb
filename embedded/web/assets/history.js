// Keeps chats in the browser.
//
// A stored chat is never overwritten. A save writes a new key and then removes
// the key that the chat was read from, so a failed save leaves the old copy, and
// two tabs that change one chat leave two chats. That needs no lock.

import { isChat, randomID, VERSION } from './chat.js';
import * as pictures from './pictures.js';
import { lasting, parse } from './storage.js';

const PREFIX = 'chat:';

/** The chats that were read, by key. What this release cannot read is null here, and left alone there. */
const stored = new Map();
const keys = new WeakMap();
/** The chats that the storage refused. They stay in this tab until it has room. */
const unsaved = new Set();

/** Catches up with other tabs. Since a key's text never changes, only new keys are read. */
export function refresh() {
  const present = new Set(lasting.keys().filter((key) => key.startsWith(PREFIX)));
  for (const key of stored.keys()) if (!present.has(key)) stored.delete(key);
  for (const key of present) {
    if (stored.has(key)) continue;
    const chat = parse(lasting.get(key));
    stored.set(key, isChat(chat) ? chat : null);
    if (stored.get(key)) keys.set(chat, key);
  }
}

/** Returns every chat, the latest first. */
export const all = () => [...new Set([...stored.values(), ...unsaved])].filter(Boolean).sort((a, b) => b.updated - a.updated);

export const find = (id) => all().find((chat) => chat.id === id);

export const unreadableKeys = () => [...stored.keys()].filter((key) => !stored.get(key));

export const hasUnsaved = () => unsaved.size > 0;

/** Reports whether another tab has changed or deleted a chat since this one last read or saved it. */
export const isStale = (chat) => keys.has(chat) && !stored.has(keys.get(chat)) && !unsaved.has(chat);

export function save(chat) {
  // The other tab's copy keeps the address.
  if (keys.has(chat) && lasting.get(keys.get(chat)) === null) chat.id = randomID();
  const key = PREFIX + randomID();
  if (!lasting.set(key, JSON.stringify(chat))) {
    unsaved.add(chat);
    return;
  }
  forget(chat);
  stored.set(key, chat);
  keys.set(chat, key);
}

function forget(chat) {
  if (keys.has(chat)) lasting.remove(keys.get(chat));
  stored.delete(keys.get(chat));
  keys.delete(chat);
  unsaved.delete(chat);
}

export function remove(chat) {
  forget(chat);
  for (const waiting of [...unsaved]) save(waiting);
}

/** Returns the text of a file with everything, also what is unsaved or unreadable. */
export async function exportAll() {
  const file = { version: VERSION, chats: all(), unreadable: unreadableKeys().map(lasting.get) };
  const urls = await pictures.exportFor(file.chats);
  return JSON.stringify({ ...file, ...(Object.keys(urls).length > 0 && { pictures: urls }) }, null, 1);
}

/** Removes the pictures that neither the draft nor any stored chat has, readable or not. */
export const sweepPictures = (draft) => pictures.sweep([...draft, ...[...stored.keys()].map(lasting.get)]);

/** Adds the chats of an exported file that are not here yet, and returns how many there were. */
export async function importAll(text) {
  const file = parse(text);
  if (file?.version > VERSION) throw new Error('a later release exported it');
  if (!Array.isArray(file?.chats) || !file.chats.every(isChat)) throw new Error('it is damaged, or not an export of this page');
  await pictures.importAll(file.pictures);
  const known = new Set(all().map((chat) => JSON.stringify(chat.messages)));
  const added = file.chats.filter((chat) => !known.has(JSON.stringify(chat.messages)));
  for (const chat of added) save({ ...chat, id: randomID() });
  return added.length;
}
