// Keeps chats in the browser, where all its tabs share them.
//
// A stored chat is never overwritten. A save writes a new key and then removes the
// keys that it has merged, so a failed save leaves the old copy, and two tabs that
// save at once leave two copies of one chat, which readers merge. That needs no lock.

import { isChat, merge, randomID } from './chat.js';
import { lasting, parse } from './storage.js';

const PREFIX = 'chat:';
/** A key under this marks a chat as deleted, against a save that another tab makes at the same moment. */
const DELETED = 'deleted:';
const KEEP_MARK_MS = 24 * 60 * 60 * 1000;

/** One object for each chat, by id. */
const chats = new Map();
/** The id of the chat under each key that was read. What this release cannot read is null here, and left alone there. */
const ids = new Map();
/** The chats that the storage refused. They stay in this tab until it has room. */
const unsaved = new Set();

const keysOf = (chat) => [...ids.keys()].filter((key) => ids.get(key) === chat.id);

/** Catches up with other tabs. Since a key's text never changes, only new keys are read. */
export function refresh() {
  const present = new Set(lasting.keys());
  for (const key of ids.keys()) if (!present.has(key)) ids.delete(key);
  for (const key of present) {
    if (key.startsWith(PREFIX) && !ids.has(key)) read(key);
    if (key.startsWith(DELETED) && Date.now() - Number(lasting.get(key)) > KEEP_MARK_MS) lasting.remove(key);
  }
  for (const chat of chats.values()) if (present.has(DELETED + chat.id)) forget(chat);
}

function read(key) {
  const text = lasting.get(key);
  if (text === null) return;
  const chat = parse(text);
  ids.set(key, isChat(chat) ? chat.id : null);
  if (!isChat(chat)) return;
  if (chats.has(chat.id)) merge(chats.get(chat.id), chat);
  else chats.set(chat.id, chat);
}

/** Returns every chat, the latest first. */
export const all = () => [...chats.values()].sort((a, b) => b.updated - a.updated);

export const find = (id) => chats.get(id);

/** Reports whether a chat that has begun is here no more. */
export const isDeleted = (chat) => chat.messages.length > 0 && chats.get(chat.id) !== chat;

/** Returns the stored texts that are no chat of this release. */
export const unreadable = () => [...ids.keys()].filter((key) => ids.get(key) === null).map(lasting.get);

export const storedTexts = () => [...ids.keys()].map(lasting.get);

export const hasUnsaved = () => unsaved.size > 0;

function write(chat) {
  const [key, replaced] = [PREFIX + randomID(), keysOf(chat)];
  if (!lasting.set(key, JSON.stringify(chat))) return false;
  replaced.forEach(drop);
  ids.set(key, chat.id);
  unsaved.delete(chat);
  return true;
}

function drop(key) {
  lasting.remove(key);
  ids.delete(key);
}

/** Stores a chat, unless it has been deleted. */
export function save(chat) {
  refresh();
  if (!isDeleted(chat) && !write(chat)) unsaved.add(chat);
}

/** Lists a chat that is new, or that was deleted, and saves it. */
export function insert(chat) {
  lasting.remove(DELETED + chat.id);
  chats.set(chat.id, chat);
  save(chat);
}

/** Lists a new chat only if it can be stored, and reports whether it was. */
export function tryInsert(chat) {
  if (!write(chat)) return false;
  chats.set(chat.id, chat);
  return true;
}

function forget(chat) {
  keysOf(chat).forEach(drop);
  chats.delete(chat.id);
  unsaved.delete(chat);
}

export function remove(chat) {
  refresh();
  forget(chat);
  lasting.set(DELETED + chat.id, String(Date.now()));
  for (const waiting of [...unsaved]) save(waiting);
}
