// Export and Import.

import { isChat, randomID, VERSION } from './chat.js';
import { count, element } from './dom.js';
import * as history from './history.js';
import * as pictures from './pictures.js';
import { parse } from './storage.js';

/** Downloads everything, also what is unsaved or unreadable. */
export async function download() {
  const file = { version: VERSION, chats: history.all(), unreadable: history.unreadable() };
  const urls = await pictures.exportFor(file.chats);
  const text = JSON.stringify({ ...file, ...(Object.keys(urls).length > 0 && { pictures: urls }) }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: 'application/json' }));
  element('a', { href, download: 'chats.json' }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Adds the chats of an exported file that are not here yet, and says what became of them all. */
export async function importFile(source) {
  const file = parse(await source.text().catch(() => ''));
  if (file?.version > VERSION) return `${source.name} was not imported: a later release exported it.`;
  if (!Array.isArray(file?.chats)) return `${source.name} was not imported: it is damaged, or not an export of this page.`;

  const entries = [...file.chats, ...[file.unreadable ?? []].flat().map(parse)];
  const readable = entries.filter(isChat);
  const known = new Set(history.all().map((chat) => JSON.stringify(chat.messages)));
  let [added, noRoom, lostPictures] = [0, 0, 0];
  for (const chat of readable) {
    const messages = JSON.stringify(chat.messages);
    const isNew = !known.has(messages);
    known.add(messages);
    if (isNew && !history.tryInsert({ ...chat, id: randomID() })) {
      noRoom++;
      continue;
    }
    added += Number(isNew);
    lostPictures += await pictures.importFor(chat, file.pictures);
  }
  const damaged = entries.length - readable.length;
  return [
    `Imported ${count(added, 'new chat')}.`,
    noRoom && `${count(noRoom, 'chat')} did not fit in this browser's storage: delete some, and import the file again.`,
    damaged && `Left out ${count(damaged, 'chat')}, damaged or from a later release.`,
    lostPictures && `Left out ${count(lostPictures, 'image')}, damaged or without room.`,
  ].filter(Boolean).join(' ');
}
