// Colours code by what most languages share: comments, strings, numbers and keywords.

const HASH_COMMENTS = /^(py|python3?|rb|ruby|sh|bash|zsh|shell|perl|r|ya?ml|toml|make(file)?|dockerfile|julia|elixir)$/;
const SLASH_COMMENTS = /^(c|h|cpp|c\+\+|cuda|cs|csharp|go|java|jsx?|javascript|tsx?|typescript|jsonc?|kotlin|rs|rust|swift|php|scala|dart|zig)$/;
const DASH_COMMENTS = /^(sql|lua|haskell)$/;

const KEYWORDS = `as async await break case catch class const continue def default defer do done elif else end enum except export
  extends false False fi finally fn for from func function if impl import in interface lambda let match mut new nil None not null
  package pass private pub public raise range return self static struct switch then this throw true True try type use var void
  while with yield SELECT FROM WHERE JOIN ON GROUP ORDER BY INSERT INTO VALUES UPDATE SET DELETE CREATE TABLE`.split(/\s+/);

const tokens = (comment) => new RegExp([
  `(?<comment>${comment})`,
  String.raw`(?<string>"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n]){0,500}"|(?<![&<])'(?:\\.|[^'\\\n]){0,500}'|\x60[^\x60]*\x60)`,
  String.raw`(?<number>\b\d[\w.]*)`,
  String.raw`(?<keyword>\b(?:${KEYWORDS.join('|')})\b)`,
].join('|'), 'g');

const SYNTAXES = [
  [HASH_COMMENTS, tokens(String.raw`(?<!\S)#.*`)],
  [SLASH_COMMENTS, tokens(String.raw`//.*|/\*[^]*?(?:\*/|$)`)],
  [DASH_COMMENTS, tokens('--.*')],
];

/** Returns code as nodes of markdown.js's tree. An unknown language stays plain. */
export function highlight(code, language) {
  const [, pattern] = SYNTAXES.find(([names]) => names.test(language.toLowerCase())) ?? [];
  if (!pattern) return [{ text: code }];
  const nodes = [];
  let end = 0;
  for (const match of code.matchAll(pattern)) {
    const className = Object.keys(match.groups).find((name) => match.groups[name]);
    nodes.push({ text: code.slice(end, match.index) }, { tag: 'span', attributes: { class: className }, children: [{ text: match[0] }] });
    end = match.index + match[0].length;
  }
  return [...nodes, { text: code.slice(end) }];
}
