package engine

import (
	"cmp"
	"slices"
)

// shareRows divides the batch evenly. Those who need least choose first, and what
// they leave goes to the rest, so a short prompt does not queue behind a long one.
func (s *scheduler) shareRows() {
	s.order = append(s.order[:0], s.running...)
	slices.SortStableFunc(s.order, func(a, b *sequence) int { return cmp.Compare(a.pending(), b.pending()) })

	rows, outputs := s.limits.Rows, s.limits.Outputs
	if slices.ContainsFunc(s.order, func(q *sequence) bool { return q.replying() && q.pending() <= 1+MaxDraft }) {
		rows = min(rows, len(s.order)+s.pace.rowsBesideReplies())
	}
	for i, q := range s.order {
		q.rows, q.draft = q.pending(), 0
		if !s.options.Bidirectional {
			left := len(s.order) - i
			silent := q.wanted - q.cache.Length
			q.rows = min(q.rows, rows/left, silent+outputs/left)
		}
		rows -= q.rows
		outputs -= q.outputs()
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
