// Package chat turns a conversation into a model's prompt, through its chat
// template, and the model's reply into content, reasoning and tool calls.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"mkbundle/embedded"
	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
	"mkbundle/runtime/internal/tokenizer"
)

const (
	keyTemplate     = "tokenizer.chat_template"
	keyToolTemplate = keyTemplate + ".tool_use"

	chatMLName = "chatml"
	chatMLEnd  = "<|im_end|>"
)

// Options are the choices of whoever runs the model, and so are trusted.
type Options struct {
	// Template replaces the model's own. It is Jinja source, or the name "chatml".
	Template string
	// Fallback, unless empty, serves a model that has neither a template nor ChatML's tokens.
	Fallback string
	// Variables is a JSON object of further variables for the template.
	Variables json.RawMessage
	// These apply to requests that have none of their own.
	Effort          string
	ReasoningBudget int
	ReasoningFormat ReasoningFormat
	Format          grammar.Source
}

// A Formatter is immutable, and so safe for concurrent use.
type Formatter struct {
	tokenizer    *tokenizer.Tokenizer
	template     *template.Template
	toolTemplate *template.Template // for requests with tools, if the model has a second template
	toolError    error              // why toolTemplate is missing; it troubles only those requests
	options      Options            // its variables are parsed for each request, since a template can change their values
	source       string
	vocabulary   *grammar.Vocabulary
	traits       func() *traits
	needsParts   func() bool // the template shows text only from a list of parts
	vision       Vision      // nil if the model cannot see
	fallback     bool
	stops        []string // end a reply where the model has no token for that
}

// New prepares the template in the options, or else the model's own, or else a fallback.
func New(metadata gguf.Metadata, t *tokenizer.Tokenizer, o Options) (*Formatter, error) {
	f := &Formatter{tokenizer: t, options: o, vocabulary: grammar.NewVocabulary(t)}
	f.traits, f.needsParts = sync.OnceValue(f.probe), sync.OnceValue(f.probeParts)
	if _, err := parseVariables(o.Variables, template.Trusted); err != nil {
		return nil, err
	}
	source := o.Template
	if source == "" {
		source, _ = metadata.String(keyTemplate)
		if toolSource, ok := metadata.String(keyToolTemplate); ok {
			f.toolTemplate, f.toolError = parse(toolSource)
		}
		f.fallback = strings.TrimSpace(source) == ""
	}
	switch ids := t.Encode(chatMLEnd, tokenizer.Options{ParseSpecial: true}); {
	case f.fallback && o.Fallback != "" && len(ids) != 1:
		source, f.fallback = o.Fallback, false
	case f.fallback || source == chatMLName:
		source = embedded.ChatML()
		if len(ids) != 1 || !t.IsEndOfGeneration(ids[0]) {
			f.stops = []string{chatMLEnd}
		}
	}
	var err error
	if f.template, err = parse(source); err != nil {
		return nil, err
	}
	f.source = source
	if !o.Format.IsZero() {
		if _, err := f.vocabulary.Parse(o.Format); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func parse(source string) (*template.Template, error) {
	const wayOut = "give another with --chat-template-file, or use --chat-template " + chatMLName
	if !strings.Contains(source, "{{") && !strings.Contains(source, "{%") {
		return nil, fmt.Errorf("the chat template %.40q is neither Jinja nor a known name; %s", source, wayOut)
	}
	parsed, err := template.Parse(strings.TrimPrefix(source, "\ufeff"))
	if err != nil {
		return nil, fmt.Errorf("chat template: %w; %s", err, wayOut)
	}
	return parsed, nil
}

// IsFallback reports whether ChatML stands in because the model has no template.
func (f *Formatter) IsFallback() bool { return f.fallback }

// Reasons reports whether the model can reason apart from its answer.
func (f *Formatter) Reasons() bool { return f.traits().tags != nil }

// Source returns the text of the template.
func (f *Formatter) Source() string { return f.source }

// Vocabulary returns what compiles grammars for the model.
func (f *Formatter) Vocabulary() *grammar.Vocabulary { return f.vocabulary }

// Render returns what the template makes of exactly these messages and tools. To run
// the model use Prepare: the text no longer shows which control tokens are the template's own.
func (f *Formatter) Render(r Request) (string, error) {
	r, err := f.mark(r)
	if err != nil {
		return "", err
	}
	prompt, _, err := f.render(r)
	if err != nil {
		return "", err
	}
	text := prompt.String()
	for _, s := range slices.Backward(r.marks.find(text)) {
		text = text[:s.start] + f.vision.Placeholder() + text[s.end:]
	}
	return text + r.Prefill, nil
}

// encode returns the tokens and pieces of a request's prompt, then lead, which is our own,
// and then its prefill. No byte from the request is ever part of a control token.
func (f *Formatter) encode(prompt template.Text, lead string, r Request) (encoded engine.Request, err error) {
	slots, err := f.slots(prompt, r)
	if err != nil {
		return encoded, err
	}
	text, rendered := prompt.String()+lead+r.Prefill, len(prompt.String())
	from, before := 0, ""
	addText := func(to int, after string) {
		ids := f.tokenizer.Encode(before+text[from:to]+after, tokenizer.Options{
			ParseSpecial: true,
			Untrusted: func(start, end int) bool {
				start, end = max(from+start-len(before), from), min(from+end-len(before), to)
				return end > rendered+len(lead) || start < min(end, rendered) && prompt.HasUntrusted(start, min(end, rendered))
			},
		})
		if bos := f.tokenizer.BOS(); from == 0 && f.tokenizer.AddsBOS() && (len(ids) == 0 || ids[0] != bos) {
			encoded.Prompt = append(encoded.Prompt, bos)
		}
		encoded.Prompt = append(encoded.Prompt, ids...)
	}
	for _, s := range slots {
		padding := f.vision.Padding()
		addText(s.start, padding)
		f.vision.Append(&encoded, r.marks.pictures[s.index])
		from, before = s.end, padding
	}
	addText(len(text), "")
	return encoded, nil
}

// render lets the template place the pictures if it can. Otherwise their marks stay
// in the text. It also returns the variables that the template saw.
func (f *Formatter) render(r Request) (prompt template.Text, variables *template.Dict, err error) {
	r.listTexts = f.needsParts()
	if r.marks.pictures != nil {
		listed := r
		listed.listPictures = true
		if prompt, variables, err = f.execute(listed); err == nil {
			_, err = f.slots(prompt, r)
		}
		if err == nil {
			return prompt, variables, nil
		}
	}
	return f.execute(r)
}

func (f *Formatter) execute(r Request) (prompt template.Text, variables *template.Dict, err error) {
	if variables, err = f.variablesFor(r); err != nil {
		return prompt, nil, err
	}
	chosen := f.template
	tools, _ := variables.Get("tools")
	if tools != nil {
		if f.toolError != nil {
			return prompt, nil, f.toolError
		}
		if f.toolTemplate != nil {
			chosen = f.toolTemplate
		}
	}
	prompt, err = chosen.Render(variables, time.Now())
	if err != nil && tools == nil && !errors.As(err, new(*template.Exception)) { // a template for tools may loop over None
		variables.Set("tools", template.List())
		prompt, err = chosen.Render(variables, time.Now())
	}
	if exception, ok := errors.AsType[*template.Exception](err); ok {
		return prompt, nil, fmt.Errorf("%w: %.400s", errRefused, oneLine(exception.Message))
	}
	if err != nil {
		return prompt, nil, fmt.Errorf("chat template: %w", err)
	}
	return prompt, variables, nil
}

var errRefused = errors.New("the chat template refuses this conversation")

// oneLine keeps a template's message, which may quote a user, from steering a terminal or a log.
func oneLine(message string) string {
	return strings.Join(strings.FieldsFunc(message, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
