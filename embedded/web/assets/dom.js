// Builds elements. Strings only ever become text nodes: nothing here parses HTML.

export const $ = (id) => document.getElementById(id);

/** Returns an element with the given properties and children. */
export function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of [children].flat()) if (child) node.append(child);
  return node;
}

function icon(name) {
  const [svg, use] = ['svg', 'use'].map((tag) => document.createElementNS($('icons').namespaceURI, tag));
  use.setAttribute('href', `#icon-${name}`);
  svg.append(use);
  return svg;
}

export function iconButton(name, label, onclick, disabled = false) {
  return element('button', { type: 'button', className: 'icon', title: label, ariaLabel: label, onclick, disabled }, icon(name));
}

/** Returns a button that copies what text() is at the time of the click. */
export function copyButton(label, text) {
  const button = iconButton('copy', label, async () => {
    if (!(await copy(text()))) return toast('The browser refused to copy.');
    button.replaceChildren(icon('check'));
    setTimeout(() => button.replaceChildren(icon('copy')), 1500);
  });
  return button;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Plain HTTP from another machine has no clipboard API.
    const focused = document.activeElement;
    const area = element('textarea', { className: 'spoken', value: text });
    document.body.append(area);
    area.select();
    const copied = document.execCommand('copy');
    area.remove();
    focused.focus();
    return copied;
  }
}

const NOTE_MS = 15_000;
let toastTimer;
let undoTimer;
let undoable = [];

/** Shows a passing note. */
export function toast(text) {
  $('toast').textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $('toast').replaceChildren(), NOTE_MS);
}

/** Shows an Undo button for an item and those before it that are still on offer. Both functions take the items. */
export function offerUndo(item, describe, undo) {
  const items = [...undoable, item];
  const hide = () => {
    undoable = [];
    $('undo').replaceChildren();
  };
  undoable = items;
  $('undo').replaceChildren(describe(items), element('button', { onclick: () => { hide(); undo(items); } }, 'Undo'));
  clearTimeout(undoTimer);
  undoTimer = setTimeout(hide, NOTE_MS);
}

/** Reports whether a key press submits a text field. On a touch keyboard Enter starts a line. */
export function submits(event) {
  // Safari ends a composition before it sends the key, and marks the key with this code.
  const composing = event.isComposing || event.keyCode === 229;
  return event.key === 'Enter' && !event.shiftKey && !composing && !matchMedia('(pointer: coarse)').matches;
}

export const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
