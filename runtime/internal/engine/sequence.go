package engine

import (
	"context"
	"time"

	"mkbundle/runtime/internal/kv"
)

// A sequence is a request as the scheduler sees it: tokens to compute, and
// someone to hand the logits to. Once submitted it belongs to the loop.
type sequence struct {
	tokens []int32
	// prompt is how many leading tokens are prompt rows; the rest are generated.
	prompt int
	// wanted is the next position whose logits accept is waiting for.
	wanted int
	// accept takes the logits of each position from wanted on, and may overwrite
	// them. After the last token's it either appends more or the sequence ends.
	accept func(position int, logits []float32) error

	reuse  bool // whether it may start from cached state
	seeded bool // whether its result must not depend on what is cached
	share  int  // how many leading positions others may reuse

	cache   *kv.Sequence // nil while it waits
	rows    int          // of the batch in flight
	started time.Time    // when it first ran
	cached  int          // positions that it reused then

	ctx  context.Context
	done chan struct{}
	err  error // set before done is closed
}

// extend appends tokens, and asks for the logits of the last.
func (q *sequence) extend(tokens ...int32) {
	q.tokens = append(q.tokens, tokens...)
	q.wanted = len(q.tokens) - 1
}

// reusable returns the leading tokens whose state may come from the cache.
func (q *sequence) reusable() []int32 {
	switch {
	case !q.reuse:
		return nil
	case q.seeded:
		// Generated tokens are replayed, even if they are cached as another's prompt.
		return q.tokens[:min(q.wanted, q.prompt)]
	default:
		return q.tokens[:q.wanted]
	}
}

// inPrompt reports whether the next row of a running sequence is a prompt row.
func (q *sequence) inPrompt() bool { return q.cache.Length < q.prompt }

// pending returns the most rows that the next span can have. A span is all
// prompt or all generated.
func (q *sequence) pending() int {
	if q.inPrompt() {
		return q.prompt - q.cache.Length
	}
	return len(q.tokens) - q.cache.Length
}

// outputs returns how many of the rows in flight want logits.
func (q *sequence) outputs() int { return max(0, q.cache.Length+q.rows-q.wanted) }
