// The list of chats, with search, export and import.

import { title } from './chat.js';
import { $, count, element, iconButton, toast } from './dom.js';
import * as history from './history.js';
import { download, importFile } from './transfer.js';

const rows = new WeakMap();

/** Lists the chats. actions has open(chat) and remove(chat). */
export function show(current, actions) {
  const query = $('search').value.trim().toLowerCase();
  const has = (text) => text.toLowerCase().includes(query);
  const matches = (chat) => !query || chat.messages.some(({ content, files = [] }) => has(content) || files.some(({ name }) => has(name)));
  const wanted = history.all().filter(matches).map((chat) => {
    if (!rows.has(chat)) rows.set(chat, newRow(chat, actions));
    Object.assign(rows.get(chat).firstChild, { textContent: title(chat), ariaCurrent: chat === current ? 'true' : null });
    return rows.get(chat);
  });
  // Another tab's reply changes the history every two seconds, which must not take a row from under the mouse.
  const shown = $('chats').children;
  if (shown.length !== wanted.length || wanted.some((row, i) => row !== shown[i])) $('chats').replaceChildren(...wanted);
  $('no-match').hidden = !query || wanted.length > 0;

  const unreadable = history.unreadable().length;
  $('unreadable').hidden = unreadable === 0;
  $('unreadable').textContent = `Not shown: ${count(unreadable, 'chat')}, damaged or from a later release. Export includes everything.`;
  $('unsaved').hidden = !history.hasUnsaved();
}

const newRow = (chat, actions) => element('li', {}, [
  element('button', { className: 'title', dir: 'auto', onclick: () => actions.open(chat) }),
  iconButton('delete', 'Delete chat', () => actions.remove(chat)),
]);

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
  $('search').onkeydown = (event) => {
    if (event.key !== 'Escape' || event.isComposing || !event.target.value) return;
    event.preventDefault();
    event.target.value = '';
    changed();
  };
  $('export').onclick = download;
  $('import').onclick = () => $('import-file').click();
  $('import-file').onchange = async ({ target }) => {
    if (!target.files.length) return;
    toast(await importFile(target.files[0]));
    target.value = '';
    changed();
  };
}
