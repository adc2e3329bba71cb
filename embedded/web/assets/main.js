// Ties the page together: which chat is open, and which replies are being written.

import { add, choose, isEmpty, newChat } from './chat.js';
import * as composer from './composer.js';
import { $, count, offerUndo, toast } from './dom.js';
import * as history from './history.js';
import { sweep } from './pictures.js';
import { fill } from './reply.js';
import { follow } from './scroll.js';
import * as settings from './settings.js';
import * as sidebar from './sidebar.js';
import * as status from './status.js';
import * as transcript from './transcript.js';

const SAVE_INTERVAL_MS = 2000;

let current;
/** The replies under way, by chat. One goes on while another chat is open. */
const writing = new Map();

const actions = {
  open(chat) {
    if (addressOf(chat) !== addressOf(current)) window.history.pushState(null, '', addressOf(chat));
    enter(chat);
  },
  remove(chat) {
    stop(chat);
    history.remove(chat);
    if (chat === current) enter(newChat());
    show();
    $('new-chat').focus();
    offerUndo(chat, (chats) => `${count(chats.length, 'chat')} deleted.`, (chats) => {
      chats.forEach(history.insert);
      actions.open(chats.at(-1));
    });
  },
  choose(message) {
    choose(current, message);
    history.save(current);
    show();
  },
  edit: (message, content) => ask(message.parent, { ...message, content }),
  regenerate: (message) => reply(current, message.parent),
  shorten: (message) => reply(current, message.parent, true),
  startOver(message) {
    const question = current.messages[message.parent];
    actions.open(newChat());
    composer.append(question);
  },
  show,
};

const addressOf = (chat) => location.pathname + (chat.messages.length ? `#${chat.id}` : '');

function enter(chat) {
  current = chat;
  sidebar.setDrawer(false);
  composer.open(chat);
  show();
  follow();
  composer.focus();
}

function show() {
  const busy = writing.has(current);
  transcript.show(current, writing.get(current)?.message, actions);
  sidebar.show(current, actions);
  $('send').hidden = busy;
  $('stop').hidden = !busy;
  if (location.pathname + location.hash !== addressOf(current)) window.history.replaceState(null, '', addressOf(current));
}

/** Reports whether the question was taken. */
function ask(parent, question) {
  if (writing.has(current) || isEmpty(question)) return false;
  const isFirst = current.messages.length === 0;
  add(current, parent, 'user', question);
  if (isFirst) {
    history.insert(current);
    composer.open(current);
  }
  reply(current, current.leaf);
  return true;
}

async function reply(chat, parent, shorten = false) {
  const message = add(chat, parent, 'assistant');
  const controller = new AbortController();
  writing.set(chat, { message, controller });

  let frame;
  const grown = (progress) => {
    transcript.showProgress(message, progress);
    frame ??= requestAnimationFrame(() => {
      frame = null;
      transcript.update(message);
    });
  };
  const filled = fill(chat, message, { signal: controller.signal, shorten, grown });
  checkpoint(chat, message, true);
  show();
  follow();
  composer.focus();

  const saver = setInterval(() => checkpoint(chat, message, true), SAVE_INTERVAL_MS);
  await filled;
  clearInterval(saver);
  writing.delete(chat);
  checkpoint(chat, message, false);
  show();
  $('announcer').textContent = message.error ?? message.content;
  if (Boolean(message.error) === status.isReady()) status.check();
}

/** Saves a reply, so that other tabs take this copy of it for the latest. */
function checkpoint(chat, message, unfinished) {
  message.revision = (message.revision ?? 0) + 1;
  message.writing = unfinished ? Date.now() : undefined;
  history.save(chat);
}

function stop(chat) {
  writing.get(chat)?.controller.abort();
}

function followOtherTabs() {
  settings.load();
  history.refresh();
  for (const chat of writing.keys()) if (history.isDeleted(chat)) stop(chat);
  if (history.isDeleted(current)) {
    const typed = [composer.draft(), { content: transcript.editedText() }];
    enter(newChat());
    for (const part of typed) composer.append(part);
    toast('That chat was deleted in another tab.');
  } else if (transcript.editedText() === undefined) {
    show();
  } else {
    sidebar.show(current, actions);
  }
}

const enterAddressed = () => enter(history.find(location.hash.slice(1)) ?? newChat());

composer.connect((draft) => ask(current.leaf, draft));
sidebar.connect(() => sidebar.show(current, actions));
status.connect(show);
$('new-chat').onclick = () => actions.open(newChat());
$('stop').onclick = () => {
  stop(current);
  composer.focus();
};

// The second click of a double click lands on whatever the first put there: Stop, or the next chat's Delete.
function ignoreRepeat(event) {
  if (event.detail < 2 || !event.target.closest('button:not(.repeats)')) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const name of ['mousedown', 'click']) addEventListener(name, ignoreRepeat, { capture: true });
addEventListener('keydown', (event) => {
  if (event.key !== 'Escape' || event.isComposing || event.defaultPrevented || event.target.closest('dialog')) return;
  if (document.body.classList.contains('drawer-open')) sidebar.setDrawer(false);
  else if (writing.has(current) && !event.target.closest('input, select')) $('stop').click();
});
addEventListener('storage', followOtherTabs);
addEventListener('pageshow', ({ persisted }) => persisted && followOtherTabs());
addEventListener('popstate', enterAddressed);
addEventListener('pagehide', () => writing.forEach(({ message }, chat) => {
  stop(chat);
  checkpoint(chat, message, false);
}));
addEventListener('beforeunload', (event) => {
  if (history.hasUnsaved()) event.preventDefault();
});

settings.load();
history.refresh();
enterAddressed();
sweep([...composer.storedDrafts(), ...history.storedTexts()]);
status.check(true);
