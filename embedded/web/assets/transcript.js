// Shows the messages of a chat.

import { thread, versions } from './chat.js';
import { $, copyButton, count, element, iconButton, submits } from './dom.js';
import { renderMarkdown } from './markdown.js';
import { view } from './pictures.js';

const scroller = $('scroller');
const articles = new WeakMap();

/**
 * Shows a chat. writing is the message that is being written, if any, and
 * actions has what the buttons do: edit(message, text), regenerate(message) and choose(message).
 */
export function show(chat, writing, actions) {
  const wanted = thread(chat).map((message) => {
    if (!articles.has(message)) articles.set(message, newArticle(message));
    const article = articles.get(message);
    article.ariaBusy = String(message === writing);
    article.querySelector('.actions').replaceChildren(...(message === writing ? [] : footer(chat, message, Boolean(writing), actions)));
    return article;
  });
  // Articles that stay are not moved, which would end a selection or an edit.
  for (const article of [...$('messages').children]) if (!wanted.includes(article)) article.remove();
  $('messages').append(...wanted.filter((article) => !article.isConnected));
  $('welcome').hidden = wanted.length > 0;
  thread(chat).forEach(update);
}

/** Brings a reply up to date. The view follows it unless the reader has scrolled away. */
export function update(message) {
  const article = articles.get(message);
  if (message.role !== 'assistant' || !article?.isConnected) return;
  const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  const [reasoning, text, error] = article.children;
  reasoning.hidden = !message.reasoning?.trim();
  reasoning.firstChild.textContent = article.ariaBusy === 'true' && !message.content ? 'Thinking…' : 'Reasoning';
  renderMarkdown(reasoning.lastChild, message.reasoning ?? '');
  renderMarkdown(text, message.content);
  error.hidden = !message.error;
  error.textContent = message.error ?? '';
  if (following) scrollToEnd();
}

/** Says how far the server is with the prompt of a reply that has not begun, or without progress, nothing. */
export function showProgress(message, progress) {
  const { images_encoded: encoded, processed, total } = progress ?? {};
  const [step, share] = encoded === undefined ? ['Reading the prompt', processed / total] : ['Looking at the image', encoded];
  const text = articles.get(message)?.querySelector('.text');
  if (text) text.dataset.progress = progress ? `${step}: ${Math.round(100 * share)}%` : '';
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

/** Moves the focus to one of a message's buttons. */
export function focusButton(message, label) {
  const buttons = [...articles.get(message).querySelectorAll('.actions button:enabled')];
  (buttons.find((button) => button.title === label) ?? buttons[0]).focus();
}

function newArticle({ role, content, pictures }) {
  const shown = pictures && element('div', { className: 'pictures' }, pictures.map(view));
  const body = role === 'user' ? [shown, element('div', { className: 'text', dir: 'auto' }, content)] : [
    element('details', { className: 'reasoning' }, [element('summary'), element('div', { className: 'markdown' })]),
    element('div', { className: 'text markdown' }),
    element('p', { className: 'error' }),
  ];
  return element('article', { className: role, ariaLabel: role === 'user' ? 'You' : 'Model' }, [...body, element('div', { className: 'actions' })]);
}

function footer(chat, message, busy, actions) {
  const parts = [...switcher(versions(chat, message), message, busy, actions), copyButton('Copy', message.content)];
  if (message.role === 'user') return [...parts, iconButton('edit', 'Edit', () => edit(message, actions), busy)];
  return [
    ...parts,
    iconButton('again', 'Regenerate', () => actions.regenerate(message), busy),
    element('span', { className: 'stats', title: message.model ?? '' }, stats(message)),
  ];
}

function switcher(all, message, busy, actions) {
  if (all.length < 2) return [];
  const index = all.indexOf(message);
  const step = (name, label, other) => iconButton(name, label, () => {
    actions.choose(other);
    focusButton(other, label);
  }, busy || !other);
  return [
    step('previous', 'Previous version', all[index - 1]),
    element('span', { className: 'version' }, `${index + 1}/${all.length}`),
    step('next', 'Next version', all[index + 1]),
  ];
}

const ENDINGS = new Map([['stopped', 'stopped'], ['length', 'cut at the length limit']]);

function stats({ timings, finish }) {
  const { predicted_n: tokens, predicted_per_second: speed, prompt_n: prompt, prompt_ms: wait } = timings ?? {};
  return [
    Number.isFinite(tokens) && count(tokens, 'token'),
    Number.isFinite(speed) && speed > 0 && `${speed.toFixed(1)} tokens/s`,
    Number.isFinite(prompt) && Number.isFinite(wait) && `read ${prompt.toLocaleString('en')} in ${(wait / 1000).toFixed(2)} s`,
    ENDINGS.get(finish),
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
    focusButton(message, 'Edit');
  };
  const area = element('textarea', { value: message.content, rows: 4, dir: 'auto', ariaLabel: 'Edited message', required: !message.pictures });
  const form = element('form', { className: 'editor' }, [area, element('div', { className: 'buttons' }, [
    element('button', { type: 'button', className: 'outlined', onclick: cancel }, 'Cancel'),
    element('button', { className: 'primary' }, 'Send'),
  ])]);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (actions.edit(message, area.value)) close();
  };
  area.onkeydown = (event) => {
    if (event.key === 'Escape' && !event.isComposing) cancel();
    if (!submits(event)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  hide(true);
  article.append(form);
  area.focus();
}
