package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv/kvtest"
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
func (byteVocabulary) Spelling(token int32) string        { return fmt.Sprintf("<%d>", token) }
func (byteVocabulary) IsEndOfGeneration(token int32) bool { return token == endToken }

// A fakeRunner is a Model of the state that a backend keeps. Its logits are a hash
// of all that a row reads back, so any mix-up changes the reply.
type fakeRunner struct {
	*kvtest.Model
	limits backend.Limits
	// before runs ahead of each batch, and adjust on each row of logits.
	before func(b *backend.Batch) error
	adjust func(position int, logits []float32)

	quiet   bool // records and checks nothing, so as to allocate nothing
	mutex   sync.Mutex
	batches [][]backend.Span
}

func (f *fakeRunner) Limits() backend.Limits { return f.limits }

func (f *fakeRunner) Run(b *backend.Batch, in, out [][]float32) error {
	logits := out[0]
	if err := f.inspect(b, logits); err != nil {
		return err
	}
	if in != nil {
		fed := *b
		fed.Tokens = slices.Clone(b.Tokens)
		for i, x := range in[0] {
			fed.Tokens[i] += int32(x)
		}
		b = &fed
	}
	if len(out) > 1 {
		markPositions(out[1], b)
	}
	f.Compute(b, func(position int, hash uint64) {
		f.fill(logits[:fakeLogits], position, hash)
		logits = logits[fakeLogits:]
	})
	return nil
}

func (f *fakeRunner) inspect(b *backend.Batch, logits []float32) error {
	if f.quiet {
		return nil
	}
	if err := f.Check(b); err != nil {
		return err
	}
	if len(logits) != b.Outputs()*fakeLogits {
		return fmt.Errorf("%d logits for %d outputs", len(logits), b.Outputs())
	}
	spans := slices.Clone(b.Spans)
	for i := range spans {
		spans[i].Positions = slices.Clone(spans[i].Positions)
	}
	f.mutex.Lock()
	f.batches = append(f.batches, spans)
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

// shapes describes batches by their spans: start+rows/outputs.
func shapes(batches [][]backend.Span) []string {
	var all []string
	for _, spans := range batches {
		shape := ""
		for _, span := range spans {
			shape += fmt.Sprintf(" %d+%d/%d", span.Start, span.Rows, span.Outputs)
		}
		all = append(all, shape[1:])
	}
	return all
}

func (f *fakeRunner) fill(logits []float32, position int, hash uint64) {
	for i := range logits {
		hash = kvtest.Mix(hash, 0)
		logits[i] = float32(hash>>40) / (1 << 21)
	}
	logits[endToken] = endingLogit
	logits[fakeTokens] = 1000
	if f.adjust != nil {
		f.adjust(position, logits)
	}
}

// expectLogits computes what the fake model gives after tokens, without any pages.
func (f *fakeRunner) expectLogits(tokens []int32) []float32 {
	logits := make([]float32, fakeLogits)
	f.fill(logits, len(tokens)-1, kvtest.Hash(tokens))
	return logits
}

// expectReply computes the tokens of a reply of MaxTokens, without any engine.
func (f *fakeRunner) expectReply(r Request) []int32 {
	var sampler sample.Sampler
	tokens := slices.Clone(r.Prompt)
	for range r.MaxTokens {
		token, _ := sampler.Sample(f.expectLogits(tokens)[:fakeTokens], tokens, &r.Sampling, nil)
		tokens = append(tokens, token)
	}
	return tokens[len(r.Prompt):]
}

// echo makes the model follow the pattern of prompt(0, n) at most positions,
// so that guesses are often right and sometimes wrong.
func (f *fakeRunner) echo() {
	f.adjust = func(position int, logits []float32) {
		if logits[0] < 7 {
			logits[(position+1)%period*7] += 12
		}
	}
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

// start gives the runner default limits and an engine. The window pages and
// slots that its limits name are spare ones.
func (f *fakeRunner) start(t testing.TB, o Options) *Engine {
	t.Helper()
	l := &f.limits
	l.Rows, l.Spans, l.Pages = cmp.Or(l.Rows, 64), cmp.Or(l.Spans, 4), cmp.Or(l.Pages, 64)
	l.Outputs = cmp.Or(l.Outputs, l.Spans+MaxDraft)
	if l.Window > 0 {
		l.WindowPages = min(l.Pages, l.WindowPagesInUse()+l.WindowPages)
	}
	if l.Slots > 0 {
		l.Slots += l.SlotsInUse()
	}
	f.Model = kvtest.New(*l)
	o.Logits = fakeLogits
	e, err := New(f, byteVocabulary{}, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	return e
}

// layouts are the kinds of state that a model may have, as limits for start.
var layouts = map[string]backend.Limits{
	"full":      {},
	"sliding":   {Window: 40, WindowPages: 6},
	"recurrent": {Slots: 4},
	"both":      {Window: 40, WindowPages: 6, Slots: 4},
}

// period is how soon the tokens of a prompt repeat.
const period = 36

func prompt(kind, length int) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = int32((kind + i%period*7) % 256)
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
