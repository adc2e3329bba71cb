package chat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
)

// A Turn is a request made ready for the engine. It is immutable, and serves any number of replies.
type Turn struct {
	Prompt []int32
	Pieces []engine.Piece // its pictures
	// Truncated reports that the request's MaxPrompt has dropped messages.
	Truncated bool

	formatter      *Formatter
	format         *chatFormat
	framing        framing
	tags           *tags
	inlineTags     *tags // to put reasoning between, or nil to keep it apart
	start          phase
	openInPrefill  bool     // the client has written the opening tag itself
	tools          []tool   // that the reply may call
	barred         []tool   // that it might imitate calls of, and must not
	starts         []string // of a call that takes the place of the content
	required       bool
	single         bool
	responseFormat grammar.Source
	budget         int
	budgetMessage  string
	matcher        *grammar.Matcher // at the start of the reply; nil if nothing constrains it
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
		formatter: f, format: traits.format, framing: traits.framing, tags: traits.tags, tools: tools, responseFormat: r.Format,
		required: named || r.ToolChoice.Mode == ToolsRequired,
		single:   named || r.SingleCall || traits.format.single,
		budget:   cmp.Or(r.ReasoningBudget, f.options.ReasoningBudget), budgetMessage: r.BudgetMessage,
	}
	if !named && r.ToolChoice.Mode == ToolsNone {
		if t.tools = nil; slices.ContainsFunc(r.Messages, func(m Message) bool { return len(m.ToolCalls) > 0 }) {
			t.barred = tools
		}
	}
	if t.responseFormat.IsZero() {
		t.responseFormat = f.options.Format
	}
	// Content in a format has no room for reasoning.
	if cmp.Or(r.ReasoningFormat, f.options.ReasoningFormat) == ReasoningInline && t.responseFormat.IsZero() {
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
	lead, answered := t.framing.open(t, prompt, r, enabled == false)
	// A call without a marker has no line break before it, so there the choice is the model's.
	if t.format.starts != nil && answered == "" {
		t.starts = t.format.starts(t.tools)
	}
	if lead == "" && t.starts == nil && !r.NoGenerationPrompt {
		lead = traits.lead
	}
	encoded, err := f.encode(prompt, lead, adapted)
	if err != nil {
		return nil, err
	}
	t.Prompt, t.Pieces = encoded.Prompt, encoded.Pieces
	if len(t.tools)+len(t.barred) > 0 || !t.responseFormat.IsZero() {
		err = t.constrain(r, answered)
	}
	return t, err
}

func (t *Turn) constrain(r Request, answered string) error {
	key := fmt.Sprintf("chat %v %v %v %d %d %s %s %s %s",
		t.start, t.required, t.single, len(t.tools), len(t.starts), r.ToolChoice.Name, t.responseFormat.Key(), r.Tools, r.DeferredTools)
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
	if !t.responseFormat.IsZero() {
		if err := t.matcher.AcceptText(answered); err != nil {
			return fmt.Errorf("the assistant's message cannot be continued: %w", err)
		}
	}
	return nil
}

// reply matches all that the model may say.
func (t *Turn) reply() (*grammar.Expr, error) {
	calls, err := newCallSet(t.tools, t.format.notation)
	if err != nil {
		return nil, err
	}
	if calls.most, calls.optional = grammar.Unbounded, !t.required && t.responseFormat.IsZero(); t.single {
		calls.most = 1
	}
	var content *grammar.Expr
	if !t.responseFormat.IsZero() {
		if content, err = t.formatter.vocabulary.Parse(t.responseFormat); err != nil {
			return nil, err
		}
	}
	return t.framing.reply(t, calls, content)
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
	for _, marker := range t.framing.markers(t) {
		if id, ok := t.formatter.vocabulary.Control(marker); ok {
			ids = append(ids, id)
		}
	}
	return ids
}
