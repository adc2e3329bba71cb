// Shows Markdown. The server parses it, and sends a tree of which only known tags and attributes are built.

import { parseMarkdown } from './api.js';
import { copyButton, element } from './dom.js';
import { highlight } from './highlight.js';

const MATHML = 'http://www.w3.org/1998/Math/MathML';
const HTML_TAGS = /^(p|h[1-6]|hr|blockquote|[ou]l|li|table|thead|tbody|t[rhd]|pre|code|em|strong|del|a|span)$/;
const MATH_TAGS = /^m(ath|[ino]|text|space|row|style|frac|sqrt|root|sub|sup|subsup|under|over|underover|table|t[rd])$/;
const ATTRIBUTES = /^(class|title|value|href|display(style)?|mathvariant|stretchy|symmetric|form|accent|movablelimits|linethickness|width|[lr]space|m(in|ax)size)$/;
const LIVE = /^(https?:\/\/|mailto:)/i;

// The server shares its cores with the model.
const PAUSE_MS = 60;

/** For each container: the text that is wanted and the one that is shown, and its blocks. */
const states = new WeakMap();

/** Shows text in a container, as it is written if the server cannot parse it. The text may still be growing. */
export async function renderMarkdown(container, text, growing = false) {
  if (!states.has(container)) states.set(container, { shown: '', blocks: [], settled: 0 });
  const state = Object.assign(states.get(container), { text, growing });
  if (state.busy) return;
  state.busy = true;
  container.classList.add('rendering');
  while (state.shown !== state.text) {
    await refresh(state);
    patch(container, state.blocks);
    if (state.growing) await new Promise((resolve) => { setTimeout(resolve, PAUSE_MS); });
  }
  // The next call tries again.
  if (state.failed) state.shown = null;
  state.busy = false;
  container.classList.remove('rendering');
}

/** Parses the text again from the last block that later text cannot change. */
async function refresh(state) {
  const { text, shown, blocks } = state;
  const lines = text.split(/\r\n?|\n/);
  const kept = text.startsWith(shown) && !state.failed ? state.settled : 0;
  const from = kept && blocks[kept].line;
  const parsed = await parseMarkdown(lines.slice(from).join('\n')).catch(() => null);
  state.shown = text;
  state.failed = !parsed;
  state.blocks = parsed ? [...blocks.slice(0, kept), ...parsed.map((block) => ({ ...block, line: from + (block.line ?? 0) }))]
    : [{ tag: 'p', children: [{ text }] }];
  // A block is certain to be one only when its first line is whole.
  state.settled = Math.max(0, state.blocks.findLastIndex(({ line }) => line < lines.length - 1 && /^[ \t]*$/.test(lines[line - 1])));
}

/** The node of the tree that each DOM node shows. */
const sources = new WeakMap();

/** Changes as little as it can, so that a selection, a scroll position and a button under the mouse all stay. */
function patch(parent, nodes = []) {
  let old = parent.firstChild;
  for (const node of nodes) {
    const shown = old && isAlike(sources.get(old), node) ? old : parent.insertBefore(build(node), old);
    if (shown === old) old = old.nextSibling;
    else if (old) old = discard(old);
    if (sources.get(shown) !== node) fill(shown, node);
    sources.set(shown, node);
  }
  while (old) old = discard(old);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

const isAlike = (a, b) => a.tag === b.tag && JSON.stringify(a.attributes) === JSON.stringify(b.attributes);

function build({ tag, attributes = {} }) {
  if (!tag) return document.createTextNode('');
  if (tag === 'pre') return codeBlock(attributes.language);
  if (tag === 'table') return element('div', { className: 'table' }, element('table'));
  const node = MATH_TAGS.test(tag) ? document.createElementNS(MATHML, tag) : htmlElement(HTML_TAGS.test(tag) ? tag : 'span');
  for (const [name, value] of Object.entries(attributes)) {
    if (ATTRIBUTES.test(name) && (name !== 'href' || LIVE.test(value))) node.setAttribute(name, value);
  }
  return node;
}

function htmlElement(tag) {
  if (tag === 'a') return element(tag, { target: '_blank', rel: 'noopener noreferrer' });
  // The page's own title is the only h1.
  if (/^h\d/.test(tag)) return element(`h${Math.min(Number(tag[1]) + 1, 6)}`, { dir: 'auto' });
  return element(tag, tag === 'p' ? { dir: 'auto' } : {});
}

function codeBlock(language) {
  const code = element('code');
  return element('div', { className: 'code' }, [
    element('header', {}, [element('span', {}, language || 'text'), copyButton('Copy code', () => code.textContent)]),
    element('pre', {}, code),
  ]);
}

function fill(shown, { tag, text = '', attributes, children }) {
  if (tag === 'pre') patch(shown.querySelector('code'), highlight(text, attributes.language.split(' ')[0]));
  else if (tag) patch(tag === 'table' ? shown.firstChild : shown, children);
  else if (text.startsWith(shown.data)) shown.appendData(text.slice(shown.length));
  else shown.data = text;
}
