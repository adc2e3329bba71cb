package chat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// A Turn is a request made ready for the engine. It is immutable, and serves any number of replies.
type Turn struct {
	Prompt []int32
	Pieces []engine.Piece // its pictures
	// Truncated reports that the request's MaxPrompt has dropped messages.
	Truncated bool

	formatter     *Formatter
	dialect       *dialect
	tags          *tags
	inlineTags    *tags // to put reasoning between, or nil to keep it apart
	start         phase
	openInPrefill bool   // the client has written the opening tag itself
	tools         []tool // that the reply may call
	barred        []tool // that it might imitate calls of, and must not
	required      bool
	single        bool
	format        grammar.Source
	budget        int
	budgetMessage string
	matcher       *grammar.Matcher // at the start of the reply; nil if nothing constrains it
}

// A phase is where the prompt leaves a reply.
type phase int

const (
	mayReason phase = iota
	reasoning
	answering
)

// Prepare fits a conversation to the template, and works out what its reply may be. Every error is the request's.
func (f *Formatter) Prepare(r Request) (*Turn, error) {
	r, err := f.mark(r)
	if err != nil {
		return nil, err
	}
	t, err := f.prepare(r)
	if err == nil && r.MaxPrompt > 0 && len(t.Prompt) > r.MaxPrompt {
		return f.truncate(r, t)
	}
	return t, err
}

func (f *Formatter) prepare(r Request) (*Turn, error) {
	tools, err := chosenTools(r)
	if err != nil {
		return nil, err
	}
	traits, named := f.traits(), r.ToolChoice.Name != ""
	t := &Turn{
		formatter: f, dialect: traits.dialect, tags: traits.tags, tools: tools, format: r.Format,
		required: named || r.ToolChoice.Mode == ToolsRequired,
		single:   named || r.SingleCall || traits.dialect.single,
		budget:   cmp.Or(r.ReasoningBudget, f.options.ReasoningBudget), budgetMessage: r.BudgetMessage,
	}
	if !named && r.ToolChoice.Mode == ToolsNone {
		if t.tools = nil; slices.ContainsFunc(r.Messages, func(m Message) bool { return len(m.ToolCalls) > 0 }) {
			t.barred = tools
		}
	}
	if t.format.IsZero() {
		t.format = f.options.Format
	}
	// Content in a format has no room for reasoning.
	if cmp.Or(r.ReasoningFormat, f.options.ReasoningFormat) == ReasoningInline && t.format.IsZero() {
		t.inlineTags = cmp.Or(t.tags, thinkTags)
	}
	if t.required && r.Prefill != "" {
		return nil, errors.New("tool_choice requires a call, so the reply cannot continue an assistant's message")
	}
	adapted := f.adapt(r, len(t.tools) > 0)
	prompt, variables, err := f.render(adapted)
	if err != nil && adapted.Tools != nil { // templates that walk a schema know only its simpler forms
		adapted.toolForm = schemaAsText
		prompt, variables, err = f.render(adapted)
	}
	if err != nil {
		return nil, err
	}
	enabled, _ := variables.Get(thinkingVariable)
	lead, answered := t.open(prompt, r, enabled == false)
	encoded, err := f.encode(prompt, lead, adapted)
	if err != nil {
		return nil, err
	}
	t.Prompt, t.Pieces = encoded.Prompt, encoded.Pieces
	if len(t.tools)+len(t.barred) > 0 || !t.format.IsZero() {
		err = t.constrain(r, answered)
	}
	return t, err
}

// open sets where the reply starts. It returns what must come between the prompt
// and the prefill for that, and the part of the prefill that is content.
func (t *Turn) open(prompt template.Text, r Request, reasoningOff bool) (lead, answered string) {
	if t.dialect == harmony && !r.NoGenerationPrompt {
		return t.openHarmony(r.Prefill, reasoningOff), r.Prefill
	}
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
	case r.Prefill != "", endsWith(t.tags.close) && (t.required || !t.format.IsZero()):
	default: // Even told not to reason, a free model sometimes does, and that is still not its answer.
		t.start = mayReason
	}
	return "", r.Prefill
}

func (t *Turn) constrain(r Request, answered string) error {
	key := fmt.Sprintf("chat %v %v %v %d %s %s %s %s", t.start, t.required, t.single, len(t.tools), r.ToolChoice.Name, t.format.Key(), r.Tools, r.DeferredTools)
	described := false // until then, an error names its own subject
	g, err := t.formatter.vocabulary.Build(key, func() (*grammar.Expr, error) {
		reply, err := t.reply()
		described = err == nil
		return reply, err
	})
	if err != nil && described {
		return fmt.Errorf("the schema of the tools' parameters: %w", err)
	} else if err != nil {
		return err
	}
	t.matcher = g.Start()
	if !t.format.IsZero() {
		if err := t.matcher.AcceptText(answered); err != nil {
			return fmt.Errorf("the assistant's message cannot be continued: %w", err)
		}
	}
	return nil
}

// reply matches all that the model may say.
func (t *Turn) reply() (*grammar.Expr, error) {
	calls, err := newCallSet(t.tools, t.dialect.notation)
	if err != nil {
		return nil, err
	}
	if calls.most, calls.optional = grammar.Unbounded, !t.required && t.format.IsZero(); t.single {
		calls.most = 1
	}
	var content *grammar.Expr
	if !t.format.IsZero() {
		if content, err = t.formatter.vocabulary.Parse(t.format); err != nil {
			return nil, err
		}
	}
	if t.dialect == harmony {
		return t.harmonyReply(calls, content)
	}
	answer, err := t.answer(calls, content, "")
	if err != nil || t.start == answering {
		return answer, err
	}
	thought, err := grammar.Prose("", t.tags.close)
	if err != nil {
		return nil, err
	}
	gap := grammar.Text(t.tags.gap)
	if content == nil {
		gap = grammar.Optional(gap)
	}
	rest := grammar.Sequence(thought, grammar.Marker(t.tags.close), gap, answer)
	if t.start == reasoning {
		return rest, nil
	}
	marker := t.tags.markers[0]
	reasoned := grammar.Sequence(grammar.Marker(marker), grammar.Text(t.tags.open[len(marker):]), rest)
	direct, err := t.answer(calls, content, t.tags.open)
	return grammar.Choice(direct, reasoned), err
}

// answer matches calls or content. Without a format, that is any text that does not start with notFirst.
func (t *Turn) answer(c callSet, content *grammar.Expr, notFirst string) (*grammar.Expr, error) {
	switch {
	case len(t.tools) == 0 && content == nil:
		return grammar.Prose(notFirst, t.dialect.opens(t.barred)...)
	case len(t.tools) == 0:
		return content, nil
	}
	calls := grammar.Sequence(t.dialect.calls(c), grammar.Optional(grammar.Text("\n")))
	switch {
	case t.required:
		return calls, nil
	case content != nil:
		return grammar.Choice(calls, content), nil
	}
	text, err := grammar.Prose(notFirst, t.dialect.opens(t.tools)...)
	return grammar.Sequence(text, grammar.Optional(calls)), err
}

// Request returns base with the prompt, and with what one reply needs.
func (t *Turn) Request(base engine.Request) engine.Request {
	base.Prompt, base.Pieces = t.Prompt, t.Pieces
	base.Stop = slices.Concat(base.Stop, t.formatter.stops)
	base.Spell, base.Constraint = t.spelled(), nil
	if t.matcher != nil {
		base.Constraint = t.matcher.Clone()
	}
	if t.budget > 0 && t.start != answering {
		base.Constraint = t.newLimiter(base.Constraint, base.Spell)
	}
	return base
}

// spelled returns the control tokens that the parser must see.
func (t *Turn) spelled() (ids []int32) {
	var markers []string
	if len(t.tools) > 0 || t.dialect == harmony {
		markers = t.dialect.markers
	}
	if t.tags != nil && t.start != answering {
		markers = slices.Concat(markers, t.tags.markers)
	}
	for _, marker := range markers {
		if id, ok := t.formatter.vocabulary.Control(marker); ok {
			ids = append(ids, id)
		}
	}
	return ids
}
