// Markdown's blocks, as models write them. Any prefix of a text renders, and HTML in it stays text.

import { copyButton, element } from './dom.js';
import { highlight } from './highlight.js';
import { inline } from './inline.js';

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const DIVIDER = /^:?-+:?$/;

// Quotes and lists that nest deeper than this are shown as they are written.
const MAX_DEPTH = 12;

const sources = new WeakMap();

/** Shows text in a container. Unchanged blocks stay, with their selection and scroll position, as a reply grows. */
export function renderMarkdown(container, text) {
  let old = container.firstChild;
  for (const { source, build } of blocks(text.split(/\r\n?|\n/), 0)) {
    const next = old?.nextSibling;
    if (!old || sources.get(old) !== source) {
      const node = build();
      sources.set(node, source);
      if (old) old.replaceWith(node);
      else container.append(node);
    }
    old = next;
  }
  while (old?.nextSibling) old.nextSibling.remove();
  old?.remove();
}

// A reader looks at lines[start]. If its kind of block begins there, it returns
// the index after the block and a function that builds it.
function* blocks(lines, depth) {
  const readers = depth < MAX_DEPTH ? [fence, heading, rule, quote, list, table] : [];
  for (let start = 0; start < lines.length;) {
    if (isBlank(lines[start])) {
      start++;
      continue;
    }
    const [end, build] = readers.reduce((found, read) => found || read(lines, start, depth), null) || paragraph(lines, start);
    yield { source: lines.slice(start, end).join('\n'), build };
    start = end;
  }
}

const nested = (lines, depth) => Array.from(blocks(lines, depth + 1), (block) => block.build());
const isBlank = (line) => line.trim() === '';
const indentOf = (line) => line.search(/[^ ]|$/);
const dedent = (line, width) => line.slice(Math.min(width, indentOf(line)));

/** Returns the index of the first line from start on that fails a test. */
function skip(lines, start, test) {
  while (start < lines.length && test(lines[start], start)) start++;
  return start;
}

function fence(lines, start) {
  const [, indent, marks, language] = FENCE.exec(lines[start]) ?? [];
  if (!marks) return null;
  const closes = (line) => line.trim().startsWith(marks) && line.trim().replaceAll(marks[0], '') === '';
  const end = skip(lines, start + 1, (line) => !closes(line));
  return [end + 1, () => {
    const code = lines.slice(start + 1, end).map((line) => dedent(line, indent.length)).join('\n');
    return element('div', { className: 'code' }, [
      element('header', {}, [element('span', {}, language.slice(0, 40) || 'text'), copyButton('Copy code', code)]),
      element('pre', {}, element('code', {}, highlight(code, language))),
    ]);
  }];
}

function heading(lines, start) {
  const [, marks, text] = HEADING.exec(lines[start]) ?? [];
  // The page's own title is the only h1.
  return marks && [start + 1, () => element(`h${Math.min(marks.length + 1, 6)}`, { dir: 'auto' }, inline(text))];
}

function rule(lines, start) {
  return RULE.test(lines[start]) && [start + 1, () => element('hr')];
}

function quote(lines, start, depth) {
  const end = skip(lines, start, (line) => QUOTE.test(line));
  return end > start && [end, () => element('blockquote', {}, nested(lines.slice(start, end).map((line) => line.replace(QUOTE, '')), depth))];
}

function list(lines, start, depth) {
  const [, indent, number] = ITEM.exec(lines[start]) ?? [];
  if (indent === undefined) return null;
  const items = [];
  let end = start;
  for (let match; (match = ITEM.exec(lines[end] ?? '')) && !match[2] === !number && !RULE.test(lines[end]);) {
    const first = end;
    // Models indent by two, three or four, whatever the marker's width.
    end = skip(lines, first + 1, (line) => isBlank(line) || indentOf(line) >= indent.length + 2);
    const width = match[0].length;
    items.push([lines[first].slice(width), ...lines.slice(first + 1, end).map((line) => dedent(line, width))]);
  }
  const children = () => items.map((item) => element('li', {}, nested(item, depth)));
  return [end, () => (number ? element('ol', { start: Number(number) }, children()) : element('ul', {}, children()))];
}

const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, '').split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll('\\|', '|'));

const beginsTable = (lines, i) => lines[i].includes('|') && lines[i + 1]?.includes('|') && cells(lines[i + 1]).every((cell) => DIVIDER.test(cell));

function table(lines, start) {
  if (!beginsTable(lines, start)) return null;
  const end = skip(lines, start + 2, (line) => line.includes('|'));
  const sides = cells(lines[start + 1]).map((cell) => (!cell.endsWith(':') ? '' : cell.startsWith(':') ? 'center' : 'right'));
  const row = (tag, line) => element('tr', {}, cells(line).map((cell, i) => element(tag, { className: sides[i] ?? '' }, inline(cell))));
  return [end, () => element('div', { className: 'table' }, element('table', {}, [
    element('thead', {}, row('th', lines[start])),
    element('tbody', {}, lines.slice(start + 2, end).map((line) => row('td', line))),
  ]))];
}

function paragraph(lines, start) {
  const interrupts = (line, i) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line)) || beginsTable(lines, i);
  const end = skip(lines, start + 1, (line, i) => !isBlank(line) && !interrupts(line, i));
  return [end, () => element('p', { dir: 'auto' }, inline(lines.slice(start, end).join('\n')))];
}
