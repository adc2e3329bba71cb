// Markdown within a paragraph: code, links and emphasis.

import { element } from './dom.js';

// Every span has a longest length, so an unclosed mark cannot make the search quadratic.
const within = (mark) => String.raw`(?:\\.|\x60[^\x60]{1,200}\x60|[^\\\x60${mark}])`;
const SPANS = new RegExp([
  String.raw`\\(?<escaped>[!-/:-@[-\x60{-~])`,
  String.raw`(?<!\x60)(?<ticks>\x60{1,8})(?!\x60)(?<code>.{1,1000}?)(?<!\x60)\k<ticks>(?!\x60)`,
  String.raw`!?\[(?<label>[^[\]]{0,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,100}\)){1,1000})(?: "[^"]{0,200}")?\)`,
  String.raw`(?<url>https?://[^\s<>"\x60*]{0,1000}[^\s<>"\x60*.,;:!?')\]])`,
  String.raw`\*\*(?!\s)(?<strong>.{1,1000}?)(?<!\s)\*\*(?!\*)`,
  String.raw`(?<![\p{L}\p{N}_])__(?![\s_])(?<strongLow>.{1,1000}?)(?<!\s)__(?![\p{L}\p{N}_])`,
  String.raw`(?<![\p{N}*])\*(?![\s*])(?<em>(?:\*\*[^*]{1,200}\*\*|${within('*')}){1,500}?)(?<!\s)\*(?!\*)`,
  String.raw`(?<![\p{L}\p{N}_])_(?![\s_])(?<emLow>${within('_')}{1,500})(?<!\s)_(?![\p{L}\p{N}_])`,
  String.raw`~~(?!\s)(?<del>[^~]{1,1000})~~`,
].join('|'), 'gsu');

const MAX_DEPTH = 4;

/** Returns the nodes and strings that show a piece of text. */
export function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(SPANS)) {
    nodes.push(text.slice(end, match.index), span(match, depth));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function span({ 0: source, groups: g }, depth) {
  if (g.escaped) return g.escaped;
  if (g.code) return element('code', {}, g.code.replace(/^ (.+) $/s, '$1'));
  // An image is a link too: fetching it would tell another site what the model wrote.
  if (g.target) return /^(https?:\/\/|mailto:)/i.test(g.target) ? link(g.target, inline(g.label || g.target, depth + 1)) : source;
  if (g.url) return link(g.url, g.url);
  const tag = g.del ? 'del' : g.em || g.emLow ? 'em' : 'strong';
  return element(tag, {}, inline(g.del ?? g.em ?? g.emLow ?? g.strong ?? g.strongLow, depth + 1));
}

const link = (href, label) => element('a', { href, title: href, target: '_blank', rel: 'noopener noreferrer' }, label);
