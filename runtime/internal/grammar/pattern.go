package grammar

import (
	"errors"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

const maxPatternBytes = 4096

// formats has the values of "format" that are enforced. Each pattern matches only valid values, if not all of them.
var formats = map[string]string{
	"date": date, "time": clock, "date-time": date + "T" + clock,
	"duration":      `P(\d{1,9}W|` + days + `(T` + hours + `)?|T` + hours + `)`,
	"uuid":          `[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`,
	"ipv4":          octet + `(\.` + octet + `){3}`,
	"ipv6":          group + `(:` + group + `){7}|(` + group + `(:` + group + `){0,2})?::(` + group + `(:` + group + `){0,3})?`,
	"hostname":      host,
	"idn-hostname":  host,
	"email":         email,
	"idn-email":     email,
	"uri":           uri,
	"iri":           uri,
	"url":           uri,
	"uri-reference": uri + `|` + path,
	"iri-reference": uri + `|` + path,
	"json-pointer":  `(/([^/~]|~[01])*)*`,
}

// unsupportedFormats are the standard's others. Any further name is only an annotation.
var unsupportedFormats = []string{"regex", "uri-template", "relative-json-pointer"}

const (
	leapYear = `(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)`
	year     = `([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	date     = `(` + year + `-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|` + leapYear + `-02-29)`
	minute   = `([01]\d|2[0-3]):[0-5]\d`
	clock    = minute + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + minute + `)`
	days     = `(\d{1,9}Y(\d{1,9}M(\d{1,9}D)?)?|\d{1,9}M(\d{1,9}D)?|\d{1,9}D)`
	hours    = `(\d{1,9}H(\d{1,9}M(\d{1,9}S)?)?|\d{1,9}M(\d{1,9}S)?|\d{1,9}S)`
	octet    = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	group    = `[0-9a-fA-F]{1,4}`
	label    = `[a-zA-Z0-9]([a-zA-Z0-9-]{0,28}[a-zA-Z0-9])?`
	host     = label + `(\.` + label + `){0,5}`
	email    = `[\w+-]{1,30}(\.[\w+-]{1,15}){0,2}@` + label + `(\.` + label + `){0,2}\.[a-zA-Z]{2,20}`
	uriRune  = `([\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2})`
	path     = `(/([\w.~-]` + uriRune + `*)?)?(\?(` + uriRune + `|\?)*)?(#(` + uriRune + `|\?)*)?`
	uri      = `[a-z][a-z0-9+.-]{0,15}://[a-zA-Z0-9]+([.-][a-zA-Z0-9]+)*(:\d{1,4})?` + path
)

// compilePattern reads a regular expression of JavaScript that may match anywhere in a text.
func compilePattern(pattern string) (*syntax.Prog, error) {
	if len(pattern) > maxPatternBytes {
		return nil, errors.New("it is longer than 4096 bytes")
	}
	parsed, err := syntax.Parse(fromJavaScript(pattern), syntax.Perl)
	if err != nil {
		return nil, errors.New("it is invalid, or looks around or refers back")
	}
	if size(parsed) > maxEdges/4 {
		return nil, errors.New("its repetitions are too large")
	}
	anything := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	whole := &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{anything, parsed, anything}}
	program, err := syntax.Compile(whole.Simplify())
	if err == nil && slices.ContainsFunc(program.Inst, func(i syntax.Inst) bool {
		return i.Op == syntax.InstEmptyWidth && syntax.EmptyOp(i.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
	}) {
		return nil, errors.New("it tests for the edge of a word or a line")
	}
	return program, err
}

// parsingCost pays for what Go's parser writes out: each Unicode class, and
// under a flag such as (?i) every character of a range that may reach beyond ASCII.
func parsingCost(pattern string) int {
	cost := 16 + 64*(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	if strings.Count(pattern, "(?") == strings.Count(pattern, "(?:") {
		return cost
	}
	for _, end := range strings.Split(pattern, "-")[1:] {
		if end != "" && (end[0] == '\\' || end[0] > unicode.MaxASCII) {
			cost += 4096
		}
	}
	return cost
}

// size estimates the instructions of an expression once its repetitions are written out.
func size(r *syntax.Regexp) int {
	total := 1 + len(r.Rune)/16
	for _, sub := range r.Sub {
		total += size(sub)
	}
	return min(total*max(1, r.Min, r.Max), maxEdges)
}

// fromJavaScript rewrites what Go spells otherwise, or takes to mean something else.
func fromJavaScript(pattern string) string {
	const spaces = `\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}`
	var b strings.Builder
	for inClass := false; pattern != ""; {
		text, read := pattern[:1], 1
		switch {
		case strings.HasPrefix(pattern, `\u{`):
			text, read = `\x`, 2
		case strings.HasPrefix(pattern, `\u`) && len(pattern) >= 6:
			text, read = `\x{`+pattern[2:6]+`}`, 6
		case strings.HasPrefix(pattern, `\s`) && inClass:
			text, read = spaces, 2
		case strings.HasPrefix(pattern, `\s`):
			text, read = `[`+spaces+`]`, 2
		case strings.HasPrefix(pattern, `\S`) && !inClass:
			text, read = `[^`+spaces+`]`, 2
		case text == `\` && len(pattern) > 1:
			text, read = pattern[:2], 2
		case text == "." && !inClass:
			text = `[^\n\r\x{2028}\x{2029}]`
		case text == "[" || text == "]":
			inClass = text == "["
		}
		b.WriteString(text)
		pattern = pattern[read:]
	}
	return b.String()
}

// whole accepts what a pattern of our own matches from end to end.
func (b *budget) whole(pattern string) automaton {
	b.spend(2 * len(pattern))
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		fail("one of its bounds has too many digits") // no other pattern of ours can be too large
	}
	program, _ := syntax.Compile(parsed.Simplify()) // it never fails
	return b.regular(program)
}

// regular removes the steps of a program that read nothing. A state is the instruction after one that reads.
func (b *budget) regular(program *syntax.Prog) automaton {
	type place struct {
		at    uint32
		known syntax.EmptyOp
	}
	return explore(b, place{uint32(program.Start), syntax.EmptyBeginText}, func(p place, add func(runeSet, place)) bool {
		for _, inst := range b.reachable(program, p.at, p.known) {
			add(runesOf(inst), place{at: inst.Out})
		}
		atEnd := b.reachable(program, p.at, p.known|syntax.EmptyEndText)
		return slices.ContainsFunc(atEnd, func(inst *syntax.Inst) bool { return inst.Op == syntax.InstMatch })
	})
}

// reachable returns the instructions that read or match, where the conditions in known hold.
func (b *budget) reachable(program *syntax.Prog, from uint32, known syntax.EmptyOp) (found []*syntax.Inst) {
	seen := map[uint32]bool{}
	for todo := []uint32{from}; len(todo) > 0; todo = todo[1:] {
		if seen[todo[0]] {
			continue
		}
		seen[todo[0]] = true
		switch inst := &program.Inst[todo[0]]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^known == 0 {
				todo = append(todo, inst.Out)
			}
		case syntax.InstFail:
		default:
			found = append(found, inst)
		}
	}
	b.spend(len(seen) / 2)
	return found
}

func runesOf(inst *syntax.Inst) runeSet {
	var spans []span
	for pair := range slices.Chunk(inst.Rune, 2) {
		spans = append(spans, span{pair[0], pair[len(pair)-1]})
	}
	if len(inst.Rune) == 1 && syntax.Flags(inst.Arg)&syntax.FoldCase != 0 {
		for r := unicode.SimpleFold(inst.Rune[0]); r != inst.Rune[0]; r = unicode.SimpleFold(r) {
			spans = append(spans, span{r, r})
		}
	}
	return newSet(spans...).and(anyRune)
}
