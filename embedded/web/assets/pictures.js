// Keeps pictures in IndexedDB, since one would fill localStorage. A message names its pictures by id.

import { randomID } from './chat.js';
import { element } from './dom.js';

const STORE = 'pictures';
const SENT_TYPES = ['image/jpeg', 'image/png', 'image/webp', 'image/gif', 'image/bmp'];
// Every turn sends a chat's pictures again, so large ones are scaled down once.
const LARGE_BYTES = 4 << 20;
const LONGEST_SIDE = 4096;
const KEEP_UNUSED_MS = 24 * 60 * 60 * 1000;

/** The files that this tab has added or read, by id. */
const blobs = new Map();
let database;

const result = (request) => new Promise((resolve, reject) => {
  Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) });
});

/** Runs one request, and resolves once it is committed. */
async function transact(mode, action) {
  database ??= result(Object.assign(indexedDB.open('mkbundle', 1), {
    onupgradeneeded: ({ target }) => target.result.createObjectStore(STORE, { keyPath: 'id' }),
  }));
  const transaction = (await database).transaction(STORE, mode);
  const request = action(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    Object.assign(transaction, { oncomplete: () => resolve(request.result), onabort: () => reject(transaction.error) });
  });
}

/** Reports whether the file was stored. If not, it stays in this tab. */
function put(id, blob) {
  blobs.set(id, blob);
  return transact('readwrite', (store) => store.put({ id, blob, added: Date.now() })).then(() => true, () => false);
}

async function get(id) {
  if (!blobs.has(id)) blobs.set(id, (await transact('readonly', (store) => store.get(id)).catch(() => null))?.blob);
  return blobs.get(id);
}

async function fit(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error('this browser cannot read it; use JPEG, PNG, WebP, GIF or BMP');
  });
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  // A copy outlives the file on the disk.
  if (SENT_TYPES.includes(file.type) && file.size <= LARGE_BYTES && scale === 1) return new Blob([await file.arrayBuffer()], { type: file.type });
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = Object.assign(canvas.getContext('2d'), { fillStyle: 'white', imageSmoothingQuality: 'high' });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: 'image/jpeg', quality: 0.9 });
}

/** Adds a file, and returns its id and whether it will outlast the tab. */
export async function add(file) {
  const id = randomID();
  return { id, stored: await put(id, await fit(file)) };
}

/** Returns a picture as a data URL, or undefined if it is gone. */
export async function dataURL(id) {
  const blob = await get(id);
  return blob && new Promise((resolve, reject) => {
    const reader = new FileReader();
    Object.assign(reader, { onload: () => resolve(reader.result), onerror: () => reject(reader.error) }).readAsDataURL(blob);
  });
}

/** Returns an element that shows a picture. */
export function view(id) {
  const image = element('img', { alt: 'Image' });
  get(id).then((blob) => {
    if (!blob) image.alt = 'This image is no longer stored';
    else Object.assign(image, { src: URL.createObjectURL(blob), onload: () => URL.revokeObjectURL(image.src) });
  });
  return image;
}

const idsOf = (chats) => [...new Set(chats.flatMap((chat) => chat.messages).flatMap((message) => message.pictures ?? []))];

/** Returns the data URLs of the chats' pictures, by id. */
export async function exportFor(chats) {
  return Object.fromEntries(await Promise.all(idsOf(chats).map(async (id) => [id, await dataURL(id)])));
}

/** Stores a chat's pictures from what exportFor returned, and returns how many it could not. */
export async function importFor(chat, urls) {
  let lost = 0;
  for (const id of idsOf([chat])) {
    if (!urls?.[id] || await get(id)) continue;
    if (await putURL(id, urls[id]).catch(() => false)) continue;
    blobs.delete(id);
    lost++;
  }
  return lost;
}

async function putURL(id, url) {
  const [, type, encoded] = /^data:([^;]*);base64,(.*)$/.exec(url) ?? [];
  return SENT_TYPES.includes(type) && put(id, new Blob([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))], { type }));
}

/** Removes the pictures that no text names. A recent one may be in another tab's draft. */
export async function sweep(texts) {
  for (const { id, added } of await transact('readonly', (store) => store.getAll()).catch(() => [])) {
    if (Date.now() - added > KEEP_UNUSED_MS && !texts.some((text) => text?.includes(id))) await transact('readwrite', (store) => store.delete(id));
  }
}
