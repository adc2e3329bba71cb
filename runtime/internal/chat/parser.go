package chat

import (
	"crypto/rand"
	"slices"
	"strings"
	"unicode"
)

// A Delta is the next piece of a reply. Exactly one of its fields is set.
type Delta struct {
	Content, Reasoning string
	Call               *CallDelta
}

// A CallDelta is the next piece of a tool call. Only a call's first has its ID and Name.
type CallDelta struct {
	Index               int
	ID, Name, Arguments string
}

// A Parser takes a reply apart as it arrives. It holds back what could still
// become a marker, so the result is the same however the text is split.
//
// Calls are written under the turn's grammar, so the parser only has to find
// their parts. On other text it gives nonsense, but never fails.
type Parser struct {
	turn     *Turn
	state    func(*Parser) bool // reads from pending, and reports whether to go on
	pending  string
	finished bool
	deltas   []Delta
	opens    []string // the markers that start calls
	wrapper  []string // those that are dropped from the content

	content, reasoning prose
	isReasoning        bool
	insideTags         bool // of inline reasoning
	calls              []ToolCall
	arguments          arguments // of the last call
}

// NewParser returns a parser for one reply.
func (t *Turn) NewParser() *Parser {
	p := &Parser{turn: t, state: t.framing.reader(t), insideTags: t.openInPrefill}
	if len(t.tools) > 0 {
		p.opens = t.format.opens(t.tools)
	}
	return p
}

// Add takes the next text of the reply, which is whole characters, and returns what it settles.
func (p *Parser) Add(text string) []Delta {
	p.read(text)
	return p.inline(p.deltas)
}

func (p *Parser) read(text string) {
	p.pending += text
	p.deltas = nil
	for more := true; more; {
		more = p.state(p)
	}
}

// Finish returns what was held back. The arguments of a call that was cut off stay incomplete.
func (p *Parser) Finish() []Delta {
	p.finished = true
	p.read("")
	if len(p.calls) == 0 {
		p.emitContent(p.content.space)
		p.content.space = ""
	}
	return p.inline(p.deltas)
}

// Message returns the sum of all deltas, with the reasoning apart even where they have it inline.
func (p *Parser) Message() Message {
	calls := slices.Clone(p.calls)
	if len(calls) > 0 {
		calls[len(calls)-1].Arguments = p.arguments.text.String()
	}
	return Message{Role: "assistant", Content: p.content.text.String(), Reasoning: p.reasoning.text.String(), ToolCalls: calls}
}

func (p *Parser) enter(state func(*Parser) bool) bool {
	p.state, p.isReasoning = state, false
	return true
}

// until takes the text before the first of the markers, which stays pending.
// If there is none yet, it takes all that cannot be the start of one.
func (p *Parser) until(markers ...string) (text string, found bool) {
	for i := range len(p.pending) {
		if found, maybe := p.startsWith(p.pending[i:], markers...); found || maybe {
			text, p.pending = p.pending[:i], p.pending[i:]
			return text, found
		}
	}
	text, p.pending = p.pending, ""
	return text, false
}

// startsWith reports whether text starts with one of the markers, or else may once more has come.
func (p *Parser) startsWith(text string, markers ...string) (found, maybe bool) {
	for _, marker := range markers {
		if strings.HasPrefix(text, marker) {
			return true, false
		}
		maybe = maybe || !p.finished && strings.HasPrefix(marker, text)
	}
	return false, maybe
}

// opening decides whether the reply starts with reasoning.
func (p *Parser) opening() bool {
	open, text := p.turn.tags.open, p.pending
	if p.turn.matcher == nil { // a grammar has no space here, unless as content
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	found, maybe := p.startsWith(text, open)
	if found {
		p.pending = text[len(open):]
		return p.enter((*Parser).thought)
	}
	return !maybe && p.enter((*Parser).answer)
}

func (p *Parser) thought() bool {
	tags := p.turn.tags
	text, ended := p.until(p.turn.thoughtEnds()...)
	if p.addReasoning(text); !ended {
		return false
	}
	rest, closed := strings.CutPrefix(p.pending, tags.close)
	if !closed {
		return p.enter((*Parser).nextCall)
	}
	p.pending, p.wrapper = rest, tags.wrapper
	p.content.paragraph()
	return p.enter((*Parser).gap)
}

// gap drops what separates the reasoning from the answer.
func (p *Parser) gap() bool {
	found, maybe := p.startsWith(p.pending, p.turn.tags.gap)
	if found {
		p.pending = p.pending[len(p.turn.tags.gap):]
	}
	return !maybe && p.enter((*Parser).answer)
}

// answer decides how the content is read. In a response format, it may hold anything, and a call can only replace it.
func (p *Parser) answer() bool {
	found, maybe := p.startsWith(p.pending, slices.Concat(p.turn.starts, p.opens)...)
	switch {
	case found:
		return p.enter((*Parser).nextCall)
	case maybe:
		return false
	case !p.turn.responseFormat.IsZero():
		return p.enter((*Parser).verbatim)
	case p.turn.starts != nil:
		p.content.paragraph() // the line that would have named a tool is empty
	}
	return p.enter((*Parser).text)
}

func (p *Parser) verbatim() bool {
	p.emitContent(p.pending)
	p.pending = ""
	return false
}

func (p *Parser) text() bool {
	text, found := p.until(slices.Concat(p.opens, p.wrapper)...)
	p.addContent(text)
	for _, marker := range p.wrapper {
		if rest, ok := strings.CutPrefix(p.pending, marker); ok {
			p.pending = rest
			return true
		}
	}
	return found && p.enter((*Parser).nextCall)
}

// nextCall skips to the arguments of a call.
func (p *Parser) nextCall() bool {
	if p.turn.format.single && len(p.calls) > 0 {
		return false // its one call ends the reply
	}
	match := p.turn.format.header().FindStringSubmatchIndex(p.pending)
	if match == nil {
		return false
	}
	name, end := p.pending[match[2]:match[3]], match[1]
	if len(match) > 4 {
		end = match[4] // the header had to look at the start of the arguments
	}
	p.pending = p.pending[end:]
	p.startCall(name)
	return true
}

// startCall reports whether the tool exists.
func (p *Parser) startCall(name string) bool {
	i := slices.IndexFunc(p.turn.tools, func(t tool) bool { return t.name == name })
	if i < 0 {
		return false
	}
	p.calls = append(p.Message().ToolCalls, ToolCall{ID: "call_" + strings.ToLower(rand.Text()), Name: name})
	p.deltas = append(p.deltas, Delta{Call: &CallDelta{Index: len(p.calls) - 1, ID: p.calls[len(p.calls)-1].ID, Name: name}})
	p.arguments = arguments{parameters: p.turn.tools[i].parameters}
	return p.enter(argumentReader(p.turn.format.notation))
}

func (p *Parser) addReasoning(text string) {
	p.isReasoning = true
	if p.reasoning.text.Len() == 0 {
		p.reasoning.paragraph()
	}
	if text = p.reasoning.settle(text, true); text != "" {
		p.reasoning.text.WriteString(text)
		p.deltas = append(p.deltas, Delta{Reasoning: text})
	}
}

func (p *Parser) addContent(text string) {
	p.emitContent(p.content.settle(text, len(p.turn.tools) > 0))
}

func (p *Parser) emitContent(text string) {
	if text != "" {
		p.content.text.WriteString(text)
		p.deltas = append(p.deltas, Delta{Content: text})
	}
}

// prose is content or reasoning, without the white space that only sets it off from markers.
type prose struct {
	text     strings.Builder
	space    string // held back, to be dropped if a marker follows
	trimNext bool
}

// paragraph starts a new stretch of text.
func (p *prose) paragraph() { p.trimNext, p.space = true, "" }

// settle returns what text adds for certain.
func (p *prose) settle(text string, holdSpace bool) string {
	if p.trimNext {
		if text = strings.TrimLeftFunc(text, unicode.IsSpace); text == "" {
			return ""
		}
		if p.trimNext = false; p.text.Len() > 0 {
			p.space = "\n\n"
		}
	}
	settled := text
	if holdSpace {
		settled = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	if settled == "" {
		p.space += text
		return ""
	}
	before := p.space
	p.space = text[len(settled):]
	return before + settled
}
