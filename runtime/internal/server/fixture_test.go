package server

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

const testContext = 256

// A parrot is a runner that answers every prompt with the same text, a byte a token.
type parrot struct {
	says    string
	context int // testContext if zero
	// template replaces the model's ChatML, and metadata adds to the model's.
	template string
	metadata map[string]any
	// before, if set, runs ahead of each batch.
	before func(span backend.Span) error
	// reads, if set, is shown the tokens of each batch, and their first position.
	reads func(start int, tokens []int32)
	said  int
	end   int // of the last span

	engine.Runner // nil: no state is saved
}

func (p *parrot) Limits() backend.Limits {
	return backend.Limits{Rows: 512, Outputs: 1, Spans: 1, Pages: backend.PagesFor(cmp.Or(p.context, testContext))}
}

func (p *parrot) Run(b *backend.Batch, _, out [][]float32) error {
	logits := out[0]
	if p.before != nil {
		if err := p.before(b.Spans[0]); err != nil {
			return err
		}
	}
	if p.reads != nil {
		p.reads(b.Spans[0].Start, b.Tokens)
	}
	if b.Spans[0].Rows > 1 || b.Spans[0].Start != p.end {
		p.said = 0
	}
	p.end = b.Spans[0].End()
	if len(logits) == 0 { // the prompt goes on
		return nil
	}
	clear(logits)
	if p.said < len(p.says) {
		logits[testmodel.FirstByte+int(p.says[p.said])] = 20
	} else {
		logits[testmodel.EndOfTurn] = 20
	}
	p.said++
	return nil
}

var testFile = sync.OnceValue(func() map[string]any { return testmodel.File(testmodel.Options{Layers: 1}).Metadata })

func (p *parrot) model(t *testing.T) *Model {
	t.Helper()
	metadata := maps.Clone(testFile())
	maps.Copy(metadata, p.metadata)
	tokens, err := tokenizer.Load(metadata)
	must(t, err)
	formatter, err := chat.New(metadata, tokens, chat.Options{Template: p.template})
	must(t, err)
	e, err := engine.New(p, tokens, engine.Options{})
	must(t, err)
	t.Cleanup(e.Close)
	return &Model{
		Name: "parrot.gguf", Backend: "perch", Engine: e, Tokenizer: tokens, Chat: formatter, Grammars: formatter.Vocabulary(),
		Defaults: engine.Request{MaxTokens: -1, Sampling: sample.Defaults()},
	}
}

// A fixture is a server on a port of its own.
type fixture struct {
	*Server
	t       *testing.T
	address string
	stop    func() error
}

func listen(t *testing.T, o Options) *fixture {
	t.Helper()
	listener, err := Listen("127.0.0.1", 0)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	f, served := &fixture{Server: New(o), t: t, address: listener.Addr().String()}, make(chan error)
	go func() { served <- f.Serve(ctx, listener) }()
	f.stop = sync.OnceValue(func() error { cancel(); return <-served })
	t.Cleanup(func() { must(t, f.stop()) })
	return f
}

func serve(t *testing.T, p *parrot) *fixture {
	t.Helper()
	m := p.model(t)
	f := listen(t, Options{})
	f.Ready(m)
	return f
}

// has lists the values that an answer must have, by their paths.
type has = map[string]string

// An answer has one part, or one for each event of a stream.
type answer struct {
	status int
	header http.Header
	parts  []string
	events []string // the names of those events that have one
}

func (f *fixture) request(method, path, body string) *http.Request {
	r, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.address+path, strings.NewReader(body))
	must(f.t, err)
	r.Close = true
	return r
}

func (f *fixture) do(r *http.Request) answer {
	f.t.Helper()
	response, err := http.DefaultClient.Do(r)
	must(f.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(f.t, err)
	a := answer{status: response.StatusCode, header: response.Header, parts: []string{string(data)}}
	if response.Header.Get("Content-Type") == "application/x-ndjson" {
		a.parts = strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
	}
	if response.Header.Get("Content-Type") == "text/event-stream" {
		a.parts = nil
		for line := range strings.Lines(string(data)) {
			if part, isData := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "data: "); isData {
				a.parts = append(a.parts, part)
			} else if name, isName := strings.CutPrefix(line, "event: "); isName {
				a.events = append(a.events, strings.TrimSpace(name))
			}
		}
	}
	return a
}

func (f *fixture) get(path string) answer { return f.do(f.request(http.MethodGet, path, "")) }

func (f *fixture) post(path, body string) answer {
	return f.do(f.request(http.MethodPost, path, body))
}

// field joins the values at a dotted path in all parts: strings as they are, and
// the rest as JSON. Of an array on the way, it takes the element that a number names, or the first.
func (a answer) field(path string) string {
	var joined strings.Builder
	for _, part := range a.parts {
		var value any
		_ = json.Unmarshal([]byte(part), &value) // [DONE] has no fields
		for name := range strings.SplitSeq(path, ".") {
			list, _ := value.([]any)
			if index, err := strconv.Atoi(name); err == nil {
				if value = nil; index < len(list) {
					value = list[index]
				}
				continue
			}
			if len(list) > 0 {
				value = list[0]
			}
			fields, _ := value.(map[string]any)
			value = fields[name]
		}
		if text, ok := value.(string); ok {
			joined.WriteString(text)
		} else if value != nil {
			data, _ := json.Marshal(value)
			joined.Write(data)
		}
	}
	return joined.String()
}

func (a answer) expect(t *testing.T, status int, fields map[string]string) {
	t.Helper()
	if a.status != status {
		t.Errorf("got status %d, want %d: %.300s", a.status, status, a.parts)
	}
	for path, want := range fields {
		if got := a.field(path); got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
}

func (a answer) expectError(t *testing.T, status int, words string) {
	t.Helper()
	if message := a.field("error.message"); a.status != status || !strings.Contains(message, words) || strings.Contains(message, "\n") {
		t.Errorf("got %d %.300s, want %d about %q", a.status, a.parts, status, words)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
