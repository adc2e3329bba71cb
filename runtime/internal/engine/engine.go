// Package engine turns requests into batches and batches into tokens.
//
// One goroutine owns the runner and the pool of KV pages. At every step it gives
// each running sequence a span of one shared batch, so requests join and leave
// between steps, and a long prompt is read in chunks beside the others' replies.
package engine

import (
	"cmp"
	"fmt"
	"io"
	"sync"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/setting"
)

// A Runner computes batches, and moves state as a backend.Executable does.
// in is nil or has the fed rows, and out has a row of logits for each output of the batch.
type Runner interface {
	Limits() backend.Limits
	Run(b *backend.Batch, in, out [][]float32) error
	Save(backend.StateRef, io.Writer) error
	Load(backend.StateRef, io.Reader) error
}

// A Vocabulary gives tokens their meaning.
type Vocabulary interface {
	sample.Vocabulary
	Size() int
}

// Options configure an engine.
type Options struct {
	// Logits is the length of a row of the runner's results. Models pad logits
	// beyond the vocabulary, and the padding is never sampled. Zero is the vocabulary's size.
	Logits int
	// Fed is the length of a row of the program's input, or zero if it has none. Rows outside a Block are zeros.
	Fed int
	// Context is the longest sequence, in tokens. Zero is the whole pool.
	Context int
	// Parallel caps the requests that run at once. Zero is all that a batch holds.
	Parallel int
	// Suppress lists tokens that are never sampled.
	Suppress []int32
	// Speculate lets a batch's spare outputs, up to MaxDraft for a reply, check
	// guesses at its next tokens.
	Speculate bool
	// Drafter, unless nil, makes guesses too. It needs Speculate.
	Drafter *Drafter

	// Embeds says that the runner's results are vectors, for Embed to pool, and not logits.
	Embeds  bool
	Pooling model.Pooling
	// Bidirectional texts run whole, so a batch's rows and outputs bound the context.
	Bidirectional bool

	// Names are what errors call the settings that would avoid them.
	Names setting.Names
}

// An Engine serves requests from any number of goroutines.
type Engine struct {
	options    Options
	vocabulary Vocabulary
	tokens     int // valid tokens are below this
	context    int
	batchRows  int
	suppressed []sample.Bias
	endings    func() []sample.Bias // put off the tokens that end a reply
	scores     scoreCache
	queue      *queue
}

// New starts an engine, which has the runner to itself until Close.
func New(runner Runner, vocabulary Vocabulary, o Options) (*Engine, error) {
	l := runner.Limits()
	o.Parallel = min(cmp.Or(o.Parallel, l.Spans), l.Spans, l.Rows, l.Outputs)
	o.Logits = cmp.Or(o.Logits, vocabulary.Size())
	starved := l.Window > 0 && l.WindowPages < l.WindowPagesInUse() || l.Slots > 0 && l.Slots < l.SlotsInUse()
	if o.Parallel < 1 || l.Pages < 1 || o.Logits < 1 || o.Context < 0 || starved {
		return nil, fmt.Errorf("no request can run with limits %+v, %d in parallel, %d logits and a context of %d", l, o.Parallel, o.Logits, o.Context)
	}
	pool := l.Pages * backend.PageTokens
	e := &Engine{
		options:    o,
		vocabulary: vocabulary,
		tokens:     vocabulary.Size(),
		context:    min(cmp.Or(o.Context, pool), pool),
		batchRows:  l.Rows,
		queue:      newQueue(o.Parallel),
	}
	if !o.Embeds {
		e.tokens = min(e.tokens, o.Logits)
	}
	if o.Bidirectional {
		e.context = min(e.context, l.Rows, l.Outputs)
	}
	for _, token := range o.Suppress {
		if token >= 0 && int(token) < e.tokens {
			e.suppressed = append(e.suppressed, sample.Ban(token))
		}
	}
	e.endings = sync.OnceValue(e.putOffEndings)
	go e.queue.serve(newScheduler(runner, o, e.tokens, e.queue.publish))
	return e, nil
}

// putOffEndings stops short of a ban, since a finished grammar allows nothing but the end.
func (e *Engine) putOffEndings() (biases []sample.Bias) {
	for token := range int32(e.tokens) {
		if e.vocabulary.IsEndOfGeneration(token) {
			biases = append(biases, sample.Bias{Token: token, Add: sample.LastResort})
		}
	}
	return biases
}

// Context returns the most tokens that a prompt and its reply can have together.
func (e *Engine) Context() int { return e.context }

// Close waits for the batch in flight, and ends all requests with ErrClosed.
func (e *Engine) Close() { e.queue.close() }
