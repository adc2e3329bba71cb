package engine

import (
	"context"
	"time"

	"mkbundle/runtime/internal/kv"
	"mkbundle/runtime/internal/lookup"
	"mkbundle/runtime/internal/op"
)

// A sequence is a request as the scheduler sees it: tokens to compute, and
// someone to hand the logits to. Once submitted it belongs to the scheduler.
type sequence struct {
	tokens []int32
	// prompt is how many leading tokens were given, and generated how many were chosen.
	prompt, generated int
	// wanted is the next position whose logits accept is waiting for.
	wanted int
	// accept takes the logits of each position from wanted on, and may overwrite
	// them. After the last token's it either appends more or the sequence ends.
	// Different sequences' run side by side.
	accept func(position int, logits []float32) error
	// onProgress, unless nil, is told how much of the prompt is done.
	onProgress func(Progress)
	onEnd      func(error)
	// successor, unless nil, joins the back of the queue once this one has succeeded.
	successor *sequence
	behind    int // its successor, that one's, and so on
	ticket    int // its place in the order of arrival

	pieces []piece
	// pieceKeys, unless nil, stands for tokens in the cache.
	pieceKeys []int32
	// positions has those of the leading tokens, and afterPositions the next one's. Plain text lists none.
	positions      []op.Position
	afterPositions op.Position
	encoding       bool // while a goroutine makes its pieces' rows

	reuse bool  // whether it may start from cached state
	share int   // how many leading positions others may reuse
	marks []int // positions where others are likely to part from it

	// guesses may follow tokens. The batch in flight checks the first draft of them.
	guesses   []lookup.Guess
	draft     int
	snapshots int // of the span in flight
	// mostGuesses is how many the limits of its reply leave room for.
	mostGuesses       int
	trail             trail
	record            record
	drafted, accepted int

	cache            *kv.Sequence // nil while it waits
	rows             int          // of the batch in flight, without the draft
	arrived, started time.Time
	opened           bool
	cached           int // positions that it reused when it was first opened

	ctx context.Context
	err error
}

// extend appends tokens, and asks for the logits of the last.
func (q *sequence) extend(tokens ...int32) {
	q.tokens = append(q.tokens, tokens...)
	if q.pieceKeys != nil {
		q.pieceKeys = append(q.pieceKeys, tokens...)
	}
	q.wanted = len(q.tokens) - 1
}

// keys returns what the cache knows each token by.
func (q *sequence) keys() []int32 {
	if q.pieceKeys != nil {
		return q.pieceKeys
	}
	return q.tokens
}

// leaveQueue notes when work on it began.
func (q *sequence) leaveQueue() {
	if q.started.IsZero() {
		q.started = time.Now()
	}
}

// replying reports whether a running sequence is past its prompt.
func (q *sequence) replying() bool { return q.cache.Length >= q.prompt }

// pending returns the most rows that the next span can have, without a draft.
func (q *sequence) pending() int {
	end := len(q.tokens)
	if b, ok := q.nextWhole(); ok {
		if b.Start == q.cache.Length {
			return b.Rows
		}
		end = b.Start
	}
	return min(end-q.cache.Length, q.cache.MaxRows())
}

// outputs returns how many of the rows in flight want logits.
func (q *sequence) outputs() int { return max(0, q.cache.Length+q.rows-q.wanted) + q.draft }

// finished reports whether all the logits that it wants have been handed out.
func (q *sequence) finished() bool { return q.err != nil || q.wanted == len(q.tokens) }

// countReplies counts the sequences with their successors.
func countReplies(sequences []*sequence) (count int) {
	for _, q := range sequences {
		count += 1 + q.behind
	}
	return count
}
