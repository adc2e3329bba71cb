// Package chat turns a conversation into a model's prompt, through its chat template.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"mkbundle/embedded"
	"mkbundle/internal/gguf"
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
	// Variables is a JSON object of further variables for the template.
	Variables json.RawMessage
}

// A Formatter is immutable, and so safe for concurrent use.
type Formatter struct {
	tokenizer    *tokenizer.Tokenizer
	template     *template.Template
	toolTemplate *template.Template // for requests with tools, if the model has a second template
	toolError    error              // why toolTemplate is missing; it troubles only those requests
	variables    json.RawMessage    // parsed for each request, since a template can change its values
	fallback     bool
	stops        []string
}

// New prepares the template in the options, or else the model's own, or else ChatML.
func New(metadata gguf.Metadata, t *tokenizer.Tokenizer, o Options) (*Formatter, error) {
	f := &Formatter{tokenizer: t, variables: o.Variables}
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
	if f.fallback || source == chatMLName {
		source = embedded.ChatML()
		ids := t.Encode(chatMLEnd, tokenizer.Options{ParseSpecial: true})
		if len(ids) != 1 || !t.IsEndOfGeneration(ids[0]) {
			f.stops = []string{chatMLEnd}
		}
	}
	var err error
	if f.template, err = parse(source); err != nil {
		return nil, err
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

// Stops returns the strings that end a reply where the model has no token for that.
func (f *Formatter) Stops() []string { return slices.Clone(f.stops) }

// Render returns the prompt as text. To run the model use Encode: the text
// no longer shows which control tokens are the template's own.
func (f *Formatter) Render(r Request) (string, error) {
	prompt, err := f.render(r)
	if err != nil {
		return "", err
	}
	return prompt.String() + r.Prefill, nil
}

// Encode returns the tokens of the prompt. They are those of the whole rendered
// text, except that no byte from the request is ever part of a control token.
func (f *Formatter) Encode(r Request) ([]int32, error) {
	prompt, err := f.render(r)
	if err != nil {
		return nil, err
	}
	ids := f.tokenizer.Encode(prompt.String()+r.Prefill, tokenizer.Options{
		ParseSpecial: true,
		Untrusted: func(start, end int) bool {
			return end > len(prompt.String()) || prompt.HasUntrusted(start, end)
		},
	})
	if bos := f.tokenizer.BOS(); f.tokenizer.AddsBOS() && (len(ids) == 0 || ids[0] != bos) {
		ids = slices.Insert(ids, 0, bos)
	}
	return ids, nil
}

func (f *Formatter) render(r Request) (template.Text, error) {
	variables, err := f.variablesFor(r)
	if err != nil {
		return template.Text{}, err
	}
	chosen := f.template
	if tools, _ := variables.Get("tools"); tools != nil {
		if f.toolError != nil {
			return template.Text{}, f.toolError
		}
		if f.toolTemplate != nil {
			chosen = f.toolTemplate
		}
	}
	prompt, err := chosen.Render(variables, time.Now())
	if refusal, ok := errors.AsType[*template.Exception](err); ok {
		return template.Text{}, fmt.Errorf("the chat template refuses this conversation: %.400s", oneLine(refusal.Message))
	}
	if err != nil {
		return template.Text{}, fmt.Errorf("chat template: %w", err)
	}
	return prompt, nil
}

// oneLine keeps a template's message, which may quote a user, from steering a terminal or a log.
func oneLine(message string) string {
	return strings.Join(strings.FieldsFunc(message, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
