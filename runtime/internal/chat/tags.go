package chat

import (
	"slices"
	"strings"
	"unicode"

	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// Tags enclose a model's reasoning, at the start of its reply.
type tags struct {
	open, close string
	margin      string   // between the reasoning and close
	gap         string   // between close and the content
	markers     []string // all that may be control tokens
	wrapper     []string // encloses the content that follows, and is no part of it
	holdsCalls  bool     // the model may call tools without closing its reasoning
}

func newTags(open, end, margin, gap string) *tags {
	return &tags{open: open, close: end, margin: margin, gap: gap, markers: []string{open, end}}
}

var thinkTags = newTags("<think>", "</think>", "\n", "\n\n")

var reasoningTags = []*tags{
	{open: "<|channel>thought", close: "<channel|>", markers: []string{"<|channel>", "<channel|>"}},                            // Gemma 4
	newTags("[THINK]", "[/THINK]", "", ""),                                                                                     // Mistral
	{open: innerOpen, close: innerClose, markers: []string{innerOpen, innerClose}, holdsCalls: true},                           // Apertus
	newTags("Here is my thought process:", "Here is my response:", "\n\n", "\n"),                                               // Granite 3.2
	{open: thinkTags.open, close: thinkTags.close, markers: thinkTags.markers, wrapper: []string{"<response>", "</response>"}}, // Granite 3.3
	thinkTags,
}

const innerOpen, innerClose = "<|inner_prefix|>", "<|inner_suffix|>"

// chooseTags returns those that the template mentions, or else those that the model has tokens for, or nil.
func chooseTags(source string, v *grammar.Vocabulary) *tags {
	for _, t := range reasoningTags {
		if (strings.Contains(source, t.close) || strings.Contains(source, t.open)) && containsAll(source, t.wrapper) {
			return t
		}
	}
	for _, t := range reasoningTags {
		if _, ok := v.Token(t.close); ok && t.wrapper == nil {
			return t
		}
	}
	return nil
}

// tagged is the usual framing: any reasoning between tags, then content, then calls.
type tagged struct{}

func (tagged) open(t *Turn, prompt template.Text, r Request, reasoningOff bool) (lead, answered string) {
	t.start = answering
	if t.tags == nil {
		return "", r.Prefill
	}
	trimmed := strings.TrimRightFunc(prompt.String(), unicode.IsSpace)
	endsWith := func(tag string) bool {
		return strings.HasSuffix(trimmed, tag) && !prompt.HasUntrusted(len(trimmed)-len(tag), len(trimmed))
	}
	_, afterReasoning, closes := strings.Cut(r.Prefill, t.tags.close)
	switch opens := strings.HasPrefix(strings.TrimSpace(r.Prefill), t.tags.open); {
	case closes:
		return "", strings.TrimLeftFunc(afterReasoning, unicode.IsSpace)
	case opens, endsWith(t.tags.open) && !reasoningOff && r.Prefill == "":
		t.start, t.openInPrefill = reasoning, opens
		return "", ""
	case endsWith(t.tags.open):
		return "\n" + t.tags.close + t.tags.gap, r.Prefill
	case r.Prefill != "", endsWith(t.tags.close) && (t.required || !t.responseFormat.IsZero()):
	default: // Even told not to reason, a free model sometimes does, and that is still not its answer.
		t.start = mayReason
	}
	return "", r.Prefill
}

func (tagged) reply(t *Turn, c callSet, content *grammar.Expr) (*grammar.Expr, error) {
	calls := grammar.Shared(grammar.Sequence(t.format.calls(c), grammar.Optional(grammar.Text("\n"))))
	if t.start == answering {
		return t.answer(calls, content, t.starts)
	}
	// The parser skips the gap before it looks for a call.
	notFirst := slices.Clone(t.starts)
	for _, start := range t.starts {
		notFirst = append(notFirst, t.tags.gap+start)
	}
	answer, err := t.answer(calls, content, notFirst)
	if err != nil {
		return nil, err
	}
	gap := grammar.Text(t.tags.gap)
	if content == nil {
		gap = grammar.Optional(gap)
	}
	afterThought := grammar.Sequence(grammar.Marker(t.tags.close), gap, answer)
	if t.tags.holdsCalls && len(t.tools) > 0 {
		afterThought = grammar.Choice(afterThought, calls)
	}
	thought, err := grammar.Prose(nil, t.thoughtEnds()...)
	if err != nil {
		return nil, err
	}
	rest := grammar.Sequence(thought, afterThought)
	if t.start == reasoning {
		return rest, nil
	}
	marker := t.tags.markers[0]
	reasoned := grammar.Sequence(grammar.Marker(marker), grammar.Text(t.tags.open[len(marker):]), rest)
	direct, err := t.answer(calls, content, append([]string{t.tags.open}, t.starts...))
	return grammar.Choice(direct, reasoned), err
}

// thoughtEnds returns the markers that end the reasoning.
func (t *Turn) thoughtEnds() []string {
	if t.tags.holdsCalls && len(t.tools) > 0 {
		return append([]string{t.tags.close}, t.format.opens(t.tools)...)
	}
	return []string{t.tags.close}
}

// answer matches calls or content. Without a response format, that is any text that starts with none of notFirst.
func (t *Turn) answer(calls, content *grammar.Expr, notFirst []string) (*grammar.Expr, error) {
	switch {
	case len(t.tools) == 0 && content == nil:
		return grammar.Prose(notFirst, t.format.opens(t.barred)...)
	case len(t.tools) == 0:
		return content, nil
	case t.required:
		return calls, nil
	case content != nil:
		return grammar.Choice(calls, content), nil
	}
	text, err := grammar.Prose(notFirst, t.format.opens(t.tools)...)
	return grammar.Sequence(text, grammar.Optional(calls)), err
}

func (tagged) reader(t *Turn) func(*Parser) bool {
	switch t.start {
	case mayReason:
		return (*Parser).opening
	case reasoning:
		return (*Parser).thought
	}
	return (*Parser).answer
}

// closing has the margin, without which SmolLM3 starts its turn again.
func (tagged) closing(t *Turn) string { return t.tags.margin + t.tags.close }

func (tagged) markers(t *Turn) (markers []string) {
	if len(t.tools) > 0 {
		markers = t.format.markers
	}
	if t.start != answering {
		markers = slices.Concat(markers, t.tags.markers)
	}
	return markers
}

func (tagged) fit(*Message) {}
