// Package template interprets Jinja chat templates as Hugging Face's
// transformers does, with Python's values and their methods.
//
// Templates come inside model files and messages come from clients, so depth,
// steps and sizes are bounded, and every byte of the output remembers whether
// it came from untrusted input.
//
// Within the package a fault unwinds as a panic of type fault, which every
// exported function turns into an error.
package template

import (
	"fmt"
	"time"
)

const (
	maxSourceBytes = 4 << 20
	maxTextBytes   = 32 << 20 // of any string, and of the output
	maxItems       = 1 << 20  // of any list
	maxNesting     = 200      // of the source, and of JSON
	maxDepth       = 4000     // of evaluation, macro calls included
	maxSteps       = 20_000_000
)

// A Template is immutable, and so safe for concurrent use.
type Template struct {
	body []statement
}

// An Exception is a template's own refusal of its input, made with raise_exception.
type Exception struct {
	Message string
}

func (e *Exception) Error() string { return e.Message }

// Parse reads a template.
func Parse(source string) (t *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("the template has %d bytes, and the limit is %d", len(source), maxSourceBytes)
	}
	p := &parser{}
	defer catch(&err, &p.line)
	p.tokens = lex(source, &p.line)
	body, _ := p.body()
	return &Template{body}, nil
}

// Render runs the template, which may change the lists and dicts among the
// variables. The time is what strftime_now formats.
func (t *Template) Render(variables *Dict, now time.Time) (output Text, err error) {
	r := &renderer{output: &builder{}, scope: &scope{}, now: now}
	defer catch(&err, &r.line)
	for i, name := range variables.keys {
		r.scope.set(r.text(name).s, variables.values[i])
	}
	r.run(t.body)
	return r.output.text(), nil
}

// A fault is an error on its way out of the parser or the interpreter.
type fault struct{ error }

func fail(format string, arguments ...any) {
	panic(fault{fmt.Errorf(format, arguments...)})
}

// catch, when deferred, turns a fault into an error that names the line, if there is one.
func catch(err *error, line *int) {
	switch f := recover().(type) {
	case nil:
	case fault:
		*err = f.error
		if line != nil {
			*err = fmt.Errorf("line %d: %w", *line, f.error)
		}
	default:
		panic(f)
	}
}
