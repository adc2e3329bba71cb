package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/sample"
)

// The fake vocabulary has a token for each byte, and one that ends a reply. The
// fake model's logits have padding after them.
const (
	endToken    = 256
	fakeTokens  = 257
	fakeLogits  = 260
	endingLogit = -30
)

type byteVocabulary struct{}

var allBytes = func() string {
	b := make([]byte, 256)
	for i := range b {
		b[i] = byte(i)
	}
	return string(b)
}()

func (byteVocabulary) Size() int                          { return fakeTokens }
func (byteVocabulary) Piece(token int32) string           { return allBytes[token : token+1] }
func (byteVocabulary) IsEndOfGeneration(token int32) bool { return token == endToken }

// A fakeRunner keeps rows in pages as a backend does. Its logits are a hash of
// all that it reads back through the page table, so any mix-up changes the reply.
type fakeRunner struct {
	limits backend.Limits
	pages  [][backend.PageTokens]uint64
	// rounds makes prompt and generated rows differ, as real kernels do.
	rounds bool
	// before runs ahead of each batch, and adjust on each row of logits.
	before func(b *backend.Batch) error
	adjust func(position int, logits []float32)

	quiet   bool // records and checks nothing, so as to allocate nothing
	mutex   sync.Mutex
	batches [][]backend.Span
}

func (f *fakeRunner) Limits() backend.Limits { return f.limits }

func (f *fakeRunner) Run(b *backend.Batch, logits []float32) error {
	if err := f.inspect(b, logits); err != nil {
		return err
	}
	for _, c := range b.Copies {
		f.pages[c.To] = f.pages[c.From]
	}
	tokens := b.Tokens
	for _, span := range b.Spans {
		state := uint64(0)
		for position := range span.End() {
			cell := &f.pages[span.Pages[position/backend.PageTokens]][position%backend.PageTokens]
			if position >= span.Start {
				*cell = fakeRow(state, tokens[0], f.rounds && !span.Prompt)
				tokens = tokens[1:]
			}
			state = mix(state, *cell)
			if position >= span.End()-span.Outputs {
				fillLogits(logits[:fakeLogits], state)
				if f.adjust != nil {
					f.adjust(position, logits[:fakeLogits])
				}
				logits = logits[fakeLogits:]
			}
		}
	}
	return nil
}

func (f *fakeRunner) inspect(b *backend.Batch, logits []float32) error {
	if f.quiet {
		return nil
	}
	if err := b.Check(f.limits); err != nil {
		return err
	}
	if len(logits) != b.Outputs()*fakeLogits {
		return fmt.Errorf("%d logits for %d outputs", len(logits), b.Outputs())
	}
	users := map[int32]int{}
	for _, span := range b.Spans {
		for _, page := range span.Pages {
			users[page]++
		}
	}
	for i, span := range b.Spans {
		if i > 0 && b.Spans[i-1].Prompt && !span.Prompt {
			return errors.New("a generated span follows a prompt span")
		}
		for _, page := range span.Pages[span.Start/backend.PageTokens:] {
			if users[page] > 1 {
				return fmt.Errorf("page %d is written and shared", page)
			}
		}
	}
	f.mutex.Lock()
	f.batches = append(f.batches, slices.Clone(b.Spans))
	f.mutex.Unlock()
	if f.before != nil {
		return f.before(b)
	}
	return nil
}

// take returns the spans of each batch since the last call.
func (f *fakeRunner) take() [][]backend.Span {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	batches := f.batches
	f.batches = nil
	return batches
}

// shapes describes batches by their spans: kind, start+rows/outputs.
func shapes(batches [][]backend.Span) []string {
	var all []string
	for _, spans := range batches {
		shape := ""
		for _, span := range spans {
			shape += fmt.Sprintf(" %s%d+%d/%d", map[bool]string{true: "p", false: "g"}[span.Prompt], span.Start, span.Rows, span.Outputs)
		}
		all = append(all, shape[1:])
	}
	return all
}

func mix(a, b uint64) uint64 {
	x := (a ^ b + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

func fakeRow(state uint64, token int32, rounded bool) uint64 {
	if rounded {
		state++
	}
	return mix(state, uint64(token))
}

func fillLogits(logits []float32, state uint64) {
	for i := range logits {
		state = mix(state, 0)
		logits[i] = float32(state>>40) / (1 << 21)
	}
	logits[endToken] = endingLogit
	logits[fakeTokens] = 1000
}

// expectLogits computes what the fake model gives after tokens, without any pages.
func expectLogits(tokens []int32, roundedFrom int) []float32 {
	state := uint64(0)
	for position, token := range tokens {
		state = mix(state, fakeRow(state, token, position >= roundedFrom))
	}
	logits := make([]float32, fakeLogits)
	fillLogits(logits, state)
	return logits
}

// expectReply computes the tokens of a reply of MaxTokens, without any engine.
func (f *fakeRunner) expectReply(r Request) []int32 {
	roundedFrom := len(r.Prompt)
	if !f.rounds {
		roundedFrom += r.MaxTokens
	}
	var sampler sample.Sampler
	tokens := slices.Clone(r.Prompt)
	for range r.MaxTokens {
		token, _ := sampler.Sample(expectLogits(tokens, roundedFrom)[:fakeTokens], tokens, &r.Sampling)
		tokens = append(tokens, token)
	}
	return tokens[len(r.Prompt):]
}

// say makes the model answer a prompt of that length with text, and then end.
func (f *fakeRunner) say(prompt int, text string) {
	f.adjust = func(position int, logits []float32) {
		if i := position + 1 - prompt; i < len(text) {
			logits[text[i]] = 100
		} else {
			logits[endToken] = 100
		}
	}
}

// start gives the runner default limits and an engine.
func (f *fakeRunner) start(t testing.TB, o Options) *Engine {
	t.Helper()
	l := &f.limits
	l.Rows, l.Spans, l.Pages = cmp.Or(l.Rows, 64), cmp.Or(l.Spans, 4), cmp.Or(l.Pages, 64)
	l.Outputs = cmp.Or(l.Outputs, l.Spans)
	f.pages = make([][backend.PageTokens]uint64, l.Pages)
	o.Logits = fakeLogits
	e, err := New(f, byteVocabulary{}, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	return e
}

func prompt(kind, length int) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = int32((kind + i*7) % 256)
	}
	return tokens
}

func greedy(prompt []int32, tokens int) Request {
	r := Request{Prompt: prompt, MaxTokens: tokens, Sampling: sample.Defaults()}
	r.Sampling.Temperature = 0
	return r
}

func generate(t testing.TB, e *Engine, r Request) Result {
	t.Helper()
	result, err := e.Generate(context.Background(), r, nil)
	if err != nil {
		t.Errorf("Generate: %v", err)
	}
	return result
}
