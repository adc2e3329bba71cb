// Ties the page together: which chat is open, and which reply is being written.

import * as attachments from './attachments.js';
import { add, choose, newChat } from './chat.js';
import { $, submits, toast } from './dom.js';
import * as history from './history.js';
import { fill } from './reply.js';
import * as settings from './settings.js';
import * as sidebar from './sidebar.js';
import * as status from './status.js';
import { perTab } from './storage.js';
import * as transcript from './transcript.js';

const SAVE_INTERVAL_MS = 2000;
const input = $('input');

let current;
/** The replies under way, by chat. One goes on while another chat is open. */
const writing = new Map();

const actions = {
  open(chat) {
    current = chat;
    sidebar.setDrawer(false);
    show();
    transcript.scrollToEnd();
    focusInput();
  },
  remove(chat) {
    writing.get(chat)?.controller.abort();
    writing.delete(chat);
    history.remove(chat);
    if (chat === current) current = newChat();
    show();
    $('new-chat').focus();
    toast('Chat deleted.', () => {
      history.save(chat);
      actions.open(chat);
    });
  },
  choose(message) {
    choose(current, message);
    history.save(current);
    show();
  },
  edit: (message, text) => ask(message.parent, text, message.pictures),
  regenerate: (message) => reply(current, message.parent),
};

function show() {
  const busy = writing.has(current);
  transcript.show(current, writing.get(current)?.message, actions);
  sidebar.show(current, actions);
  $('send').hidden = busy;
  $('stop').hidden = !busy;
  window.history.replaceState(null, '', current.messages.length ? `#${current.id}` : location.pathname);
}

/** Reports whether the question was taken. */
function ask(parent, text, pictures = []) {
  if (writing.has(current) || (!text.trim() && !pictures.length)) return false;
  add(current, parent, 'user', text, pictures);
  reply(current, current.leaf);
  return true;
}

async function reply(chat, parent) {
  const message = add(chat, parent, 'assistant', '');
  const controller = new AbortController();
  writing.set(chat, { message, controller });

  let frame;
  const grown = () => {
    frame ??= requestAnimationFrame(() => {
      frame = null;
      transcript.update(message);
    });
  };
  const filled = fill(chat, controller.signal, grown, (progress) => transcript.showProgress(message, progress));
  history.save(chat);
  show();
  transcript.scrollToEnd();
  focusInput();

  const saver = setInterval(() => history.save(chat), SAVE_INTERVAL_MS);
  await filled;
  clearInterval(saver);
  const deleted = !writing.delete(chat);
  if (deleted) return;
  history.save(chat);
  show();
  $('announcer').textContent = message.error ?? message.content;
  if (Boolean(message.error) === status.isReady() && !$('unlock').open) status.check();
}

// On a phone, focus would cover the reply with the keyboard.
function focusInput() {
  if (!matchMedia('(pointer: coarse)').matches) input.focus();
}

function setInput(text) {
  if (input.value !== text) input.value = text;
  perTab.set('draft', text);
  input.style.height = 'auto';
  input.style.height = `${input.scrollHeight}px`;
}

function stop() {
  writing.get(current)?.controller.abort();
  focusInput();
}

function openAddressed() {
  actions.open(history.find(location.hash.slice(1)) ?? newChat());
}

function followOtherTabs() {
  settings.load();
  history.refresh();
  const editing = document.querySelector('.editor');
  if (history.isStale(current) && !writing.has(current) && !editing) {
    current = history.find(current.id) ?? newChat();
    show();
  } else {
    sidebar.show(current, actions);
  }
}

$('composer').onsubmit = (event) => {
  event.preventDefault();
  if (attachments.isBusy() || !ask(current.leaf, input.value, attachments.all())) return;
  setInput('');
  attachments.set([]);
};
input.oninput = () => setInput(input.value);
input.onkeydown = (event) => {
  if (!submits(event)) return;
  event.preventDefault();
  $('composer').requestSubmit();
};
$('stop').onclick = stop;
$('new-chat').onclick = () => actions.open(newChat());
sidebar.connect(() => sidebar.show(current, actions));

addEventListener('keydown', (event) => {
  if (event.key !== 'Escape' || event.isComposing || event.target.closest('dialog, .editor')) return;
  if (document.body.classList.contains('drawer-open')) sidebar.setDrawer(false);
  else if (writing.has(current)) stop();
});
addEventListener('storage', followOtherTabs);
addEventListener('hashchange', openAddressed);
addEventListener('pagehide', () => writing.forEach((_, chat) => history.save(chat)));
addEventListener('beforeunload', (event) => {
  if (history.hasUnsaved()) event.preventDefault();
});

settings.load();
history.refresh();
openAddressed();
setInput(perTab.get('draft') ?? '');
history.sweepPictures(attachments.all());
status.check();
