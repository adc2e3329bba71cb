package engine

import (
	"cmp"
	"slices"

	"mkbundle/runtime/internal/op"
)

// shareRows gives every sequence a row, and the rest to those who need least, so
// that a short prompt does not queue behind a long one, and of several equal ones
// the first is answered early. The oldest is sure of a quarter, and so never starves.
func (s *scheduler) shareRows() {
	free := s.seatWhole()
	slices.SortStableFunc(s.order, func(a, b *sequence) int { return cmp.Compare(a.pending(), b.pending()) })

	rows, outputs := free, s.limits.Outputs-len(s.order)
	if slices.ContainsFunc(s.order, func(q *sequence) bool { return q.replying() && q.pending() <= 1+MaxDraft }) {
		rows = min(rows, s.pace.rowsBesideReplies())
	}
	grant := func(q *sequence, most int) {
		silent := q.wanted - q.cache.Length
		more := min(most, q.pending()-q.rows, max(silent+1, q.rows)+outputs-q.rows)
		before := max(1, q.outputs())
		q.rows += more
		rows, outputs = rows-more, outputs-(max(1, q.outputs())-before)
	}
	if i := slices.IndexFunc(s.running, func(q *sequence) bool { return q.rows > 0 && q.pending() > q.rows }); i >= 0 {
		grant(s.running[i], rows/4)
	}
	for _, q := range s.order {
		grant(q, rows)
	}
}

// seatWhole chooses the batch's sequences, gives each the least rows that it can
// take, and returns how many are left. That is one row, but for a block that must
// stay whole. The oldest such block is seated first, and the others wait their turn.
func (s *scheduler) seatWhole() (free int) {
	s.order, free = s.order[:0], s.limits.Rows
	for _, q := range s.running {
		q.rows, q.draft, q.snapshots = 0, 0, 0
	}
	seat := func(q *sequence, rows int) {
		s.order, q.rows, free = append(s.order, q), rows, free-rows
	}
	if i := slices.IndexFunc(s.running, (*sequence).atWhole); i >= 0 {
		seat(s.running[i], s.running[i].pending())
	}
	for _, q := range s.running {
		if free > 0 && !q.atWhole() {
			seat(q, 1)
		}
	}
	return free
}

// fillBatch gives each sequence its span, the short ones first.
func (s *scheduler) fillBatch() {
	b := &s.batch
	b.Tokens, b.Spans, s.positions = b.Tokens[:0], b.Spans[:0], s.positions[:0]
	for _, q := range s.order {
		span := q.cache.Span(q.rows+q.draft, q.draft > 0, q.snapshots)
		span.Outputs, span.Whole = q.outputs(), s.options.Bidirectional || q.atWhole()
		s.place(q, &span)
		b.Spans = append(b.Spans, span)
		b.Tokens = append(b.Tokens, q.tokens[span.Start:span.Start+q.rows]...)
		for _, guess := range q.guesses[:q.draft] {
			b.Tokens = append(b.Tokens, guess.Token)
		}
	}
	s.out[0] = resize(s.out[0], b.Outputs()*s.options.Logits)
	if d := s.drafter; d != nil && d.Hidden > 0 {
		s.out = s.out[:2]
		s.out[1] = resize(s.out[1], b.RowsOf(op.Value{Selected: !d.FedEveryRow()})*d.Hidden)
	}
}

// resize returns that many floats with any values, in the memory of buffer if it can.
func resize(buffer []float32, floats int) []float32 { return slices.Grow(buffer[:0], floats)[:floats] }
