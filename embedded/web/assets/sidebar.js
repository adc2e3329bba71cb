// The list of chats, with search, export and import.

import { title } from './chat.js';
import { $, count, element, iconButton, toast } from './dom.js';
import * as history from './history.js';

/** Lists the chats. actions has open(chat) and remove(chat). */
export function show(current, actions) {
  const query = $('search').value.trim().toLowerCase();
  const matches = (chat) => !query || chat.messages.some((message) => message.content.toLowerCase().includes(query));
  $('chats').replaceChildren(...history.all().filter(matches).map((chat) => element('li', {}, [
    element('button', { className: 'title', dir: 'auto', ariaCurrent: chat === current ? 'true' : null, onclick: () => actions.open(chat) }, title(chat)),
    iconButton('delete', 'Delete chat', () => actions.remove(chat)),
  ])));

  const unreadable = history.unreadableKeys().length;
  $('unreadable').hidden = unreadable === 0;
  $('unreadable').textContent = `Not shown: ${count(unreadable, 'chat')}, damaged or from a later release. Export includes everything.`;
  $('unsaved').hidden = !history.hasUnsaved();
}

export function setDrawer(open) {
  if (document.body.classList.contains('drawer-open') === open) return;
  document.body.classList.toggle('drawer-open', open);
  $('menu').ariaExpanded = String(open);
  $(open ? 'new-chat' : 'menu').focus();
}

/** Connects the controls. changed is called when the list needs showing again. */
export function connect(changed) {
  $('menu').onclick = () => setDrawer(true);
  $('shade').onclick = () => setDrawer(false);
  $('search').oninput = changed;
  $('export').onclick = download;
  $('import').onclick = () => $('import-file').click();
  $('import-file').onchange = async ({ target }) => {
    const [file] = target.files;
    if (!file) return;
    try {
      toast(`Imported ${count(await history.importAll(await file.text()), 'new chat')}.`);
    } catch (error) {
      toast(`${file.name} was not imported: ${error.message}.`);
    }
    target.value = '';
    changed();
  };
}

async function download() {
  const href = URL.createObjectURL(new Blob([await history.exportAll()], { type: 'application/json' }));
  element('a', { href, download: 'chats.json' }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
