// Shows the messages of a chat.

import { isEmpty, isFull, isRefusal, skipped, thread, versions } from './chat.js';
import { $, copyButton, count, element, iconButton, submits } from './dom.js';
import * as files from './files.js';
import { renderMarkdown } from './markdown.js';
import * as pictures from './pictures.js';
import { stay } from './scroll.js';

// A tab saves its reply every two seconds, so after this long it has gone.
const ABANDONED_MS = 10_000;

const articles = new WeakMap();
/** What each article's buttons were made for. */
const footers = new WeakMap();

/**
 * Shows a chat. writing is the message that is being written, if any, and actions has what the buttons
 * do: edit(message, text), show(), and regenerate, choose, shorten and startOver, which take the message.
 */
export function show(chat, writing, actions) {
  const messages = thread(chat);
  const wanted = messages.map((message, i) => {
    if (!articles.has(message)) articles.set(message, newArticle(message));
    const article = articles.get(message);
    article.ariaBusy = String(message === writing);
    article.classList.toggle('unsent', isRefusal(messages[i + 1]));
    const offers = isFull(message) && i === messages.length - 1;
    const state = [message === writing, Boolean(writing), versions(chat, message).length, offers].join();
    if (footers.get(article) !== state) {
      footers.set(article, state);
      article.querySelector('.tools').replaceChildren(...(message === writing ? [] : footer(chat, message, Boolean(writing), actions)));
      article.querySelector('.offers')?.replaceChildren(...(offers ? waysOn(message, actions) : []));
    }
    return article;
  });
  const first = skipped(messages);
  wanted.forEach((article, i) => article.classList.toggle('first-seen', first > 0 && i === first));
  // Articles that stay are not moved, which would end a selection or an edit.
  for (const article of [...$('messages').children]) if (!wanted.includes(article)) article.remove();
  $('messages').append(...wanted.filter((article) => !article.isConnected));
  $('welcome').hidden = wanted.length > 0;
  messages.forEach(update);
}

/** Brings a reply up to date. */
export function update(message) {
  const article = articles.get(message);
  if (message.role !== 'assistant' || !article?.isConnected) return;
  const [reasoning, text, error] = article.children;
  const busy = article.ariaBusy === 'true';
  reasoning.hidden = !message.reasoning?.trim();
  setText(reasoning.firstChild, busy && !message.content ? 'Thinking…' : 'Reasoning');
  if (reasoning.open) renderMarkdown(reasoning.lastChild, message.reasoning ?? '', busy);
  renderMarkdown(text, message.content, busy);
  error.hidden = !message.error;
  setText(error, message.error ?? '');
  const line = article.querySelector('.stats');
  setText(line, stats(message, busy));
  line.title = message.model ?? '';
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Returns what has been typed into a message that is being edited, if one is. */
export const editedText = () => document.querySelector('.editor textarea')?.value;

/** Says how far the server is with the prompt of a reply that has not begun, or without progress, nothing. */
export function showProgress(message, progress) {
  const { images_encoded: encoded, processed, total } = progress ?? {};
  const [step, share] = encoded === undefined ? ['Reading the prompt', processed / total] : ['Looking at the image', encoded];
  const text = articles.get(message)?.querySelector('.text');
  if (text) text.dataset.progress = progress ? `${step}: ${Math.round(100 * share)}%` : '';
}

/** Moves the focus to one of a message's buttons. */
export function focusButton(message, label) {
  const buttons = [...articles.get(message).querySelectorAll('.actions button:enabled')];
  (buttons.find((button) => button.title === label) ?? buttons[0]).focus();
}

function newArticle(message) {
  const isUser = message.role === 'user';
  const body = isUser ? [
    message.pictures && element('div', { className: 'pictures' }, message.pictures.map(pictures.view)),
    ...(message.files ?? []).map(files.view),
    element('div', { className: 'text', dir: 'auto' }, message.content),
  ] : [
    element('details', { className: 'reasoning', ontoggle: () => update(message) }, [element('summary'), element('div', { className: 'markdown' })]),
    element('div', { className: 'text markdown' }),
    element('p', { className: 'error' }),
    element('div', { className: 'offers' }),
  ];
  const bar = element('div', { className: 'actions' }, [element('span', { className: 'tools' }), !isUser && element('span', { className: 'stats' })]);
  const article = element('article', { className: message.role, ariaLabel: isUser ? 'You' : 'Model' }, [...body, bar]);
  article.onclick = ({ target }) => {
    if (target.closest('summary') && article.ariaBusy !== 'true') stay();
  };
  return article;
}

function footer(chat, message, busy, actions) {
  return [
    ...switcher(versions(chat, message), message, busy, actions),
    copyButton('Copy', () => message.content),
    message.role === 'user' ? iconButton('edit', 'Edit', () => edit(message, actions), busy)
      : iconButton('again', 'Regenerate', () => actions.regenerate(message), busy),
  ];
}

const waysOn = (message, actions) => [
  element('button', { className: 'outlined', onclick: () => actions.startOver(message) }, 'Ask in a new chat'),
  element('button', { className: 'outlined', onclick: () => actions.shorten(message) }, 'Go on without the oldest turns'),
];

function switcher(all, message, busy, actions) {
  if (all.length < 2) return [];
  const index = all.indexOf(message);
  const step = (name, label, other) => iconButton(name, label, () => {
    actions.choose(other);
    focusButton(other, label);
  }, busy || !other);
  const [previous, next] = [step('previous', 'Previous version', all[index - 1]), step('next', 'Next version', all[index + 1])];
  for (const arrow of [previous, next]) arrow.classList.add('repeats');
  return [previous, element('span', { className: 'version' }, `${index + 1}/${all.length}`), next];
}

const ENDINGS = new Map([['stopped', 'stopped'], ['length', 'cut at the length limit'], ['context', 'cut because the chat is full']]);

function stats({ timings, finish, writing }, busy) {
  const { predicted_n: tokens, predicted_per_second: speed, prompt_n: prompt, prompt_ms: wait } = timings ?? {};
  return [
    Number.isFinite(tokens) && count(tokens, 'token'),
    Number.isFinite(speed) && speed > 0 && `${speed.toFixed(1)} tokens/s`,
    Number.isFinite(prompt) && Number.isFinite(wait) && `read ${prompt.toLocaleString('en')} in ${(wait / 1000).toFixed(2)} s`,
    !busy && (Date.now() - writing < ABANDONED_MS ? 'being written in another tab' : ENDINGS.get(finish)),
  ].filter(Boolean).join(' · ');
}

function edit(message, actions) {
  const article = articles.get(message);
  const hide = (hidden) => article.querySelectorAll('.text, .actions').forEach((part) => { part.hidden = hidden; });
  const close = () => {
    form.remove();
    hide(false);
  };
  const cancel = () => {
    close();
    actions.show();
    if (article.isConnected) focusButton(message, 'Edit');
  };
  const area = element('textarea', { value: message.content, rows: 4, dir: 'auto', ariaLabel: 'Edited message', required: isEmpty({ ...message, content: '' }) });
  const form = element('form', { className: 'editor' }, [area, element('div', { className: 'buttons' }, [
    element('button', { type: 'button', className: 'outlined', onclick: cancel }, 'Cancel'),
    element('button', { className: 'primary' }, 'Send'),
  ])]);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (actions.edit(message, area.value)) close();
  };
  area.onkeydown = (event) => {
    if (event.key === 'Escape' && !event.isComposing) {
      event.preventDefault();
      cancel();
    }
    if (!submits(event)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  stay();
  hide(true);
  article.append(form);
  area.focus();
}
