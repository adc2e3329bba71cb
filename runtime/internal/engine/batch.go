package engine

import (
	"cmp"
	"slices"
)

// shareRows gives every sequence a row, and the rest to those who need least, so
// that a short prompt does not queue behind a long one, and of several equal ones
// the first is answered early. The oldest is sure of a quarter, and so never starves.
func (s *scheduler) shareRows() {
	s.order = append(s.order[:0], s.running...)
	slices.SortStableFunc(s.order, func(a, b *sequence) int { return cmp.Compare(a.pending(), b.pending()) })

	rows, outputs := s.limits.Rows-len(s.order), s.limits.Outputs-len(s.order)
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
	for _, q := range s.order {
		q.rows, q.draft = 1, 0
	}
	if i := slices.IndexFunc(s.running, func(q *sequence) bool { return q.pending() > 1 }); i >= 0 {
		grant(s.running[i], rows/4)
	}
	for _, q := range s.order {
		grant(q, rows)
	}
}

// fillBatch gives each sequence its span, the short ones first.
func (s *scheduler) fillBatch() {
	b := &s.batch
	b.Tokens, b.Spans = b.Tokens[:0], b.Spans[:0]
	for _, q := range s.order {
		span := q.cache.Span(q.rows+q.draft, q.draft > 0)
		span.Outputs, span.SecondText = q.outputs(), q.secondText
		b.Spans = append(b.Spans, span)
		b.Tokens = append(b.Tokens, q.tokens[span.Start:span.Start+q.rows]...)
		for _, guess := range q.guesses[:q.draft] {
			b.Tokens = append(b.Tokens, guess.Token)
		}
	}
	floats := b.Outputs() * s.options.Logits
	s.logits = slices.Grow(s.logits[:0], floats)[:floats]
}
