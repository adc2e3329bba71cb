package backendtest

import (
	"fmt"
	"slices"
	"strings"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// forgotten stands for a page that has left the window. Following it leads far outside any cache.
const forgotten = 1 << 30

// A sequence hands out the spans of one growing text.
type sequence struct {
	pages, windowPages []int32
	slot               int32
	length             int
}

// sequences makes n sequences with room for that many tokens each, on shuffled pages.
func (t *trial) sequences(n, tokens int) []*sequence {
	each := backend.PagesFor(tokens)
	all := make([]*sequence, n)
	for i, page := range t.rng.Perm(n * each) {
		if i%each == 0 {
			all[i/each] = &sequence{slot: int32(n - 1 - i/each)}
		}
		s := all[i/each]
		s.pages, s.windowPages = append(s.pages, int32(page)), append(s.windowPages, int32((page+1)%(n*each)))
	}
	return all
}

// prompt continues the sequence with prompt tokens, of which the last wants logits.
func (s *sequence) prompt(rows int) backend.Span {
	span := s.generate(rows)
	span.Outputs = 1
	return span
}

// generate continues the sequence with generated tokens, which all want logits.
func (s *sequence) generate(rows int) backend.Span {
	span := backend.Span{Start: s.length, Rows: rows, Outputs: rows, From: s.slot, To: s.slot}
	s.length += rows
	span.Pages = slices.Clone(s.pages[:backend.PagesFor(s.length)])
	span.WindowPages = slices.Clone(s.windowPages[:len(span.Pages)])
	return span
}

func withOutputs(s backend.Span, outputs int) backend.Span {
	s.Outputs = outputs
	return s
}

func (t *trial) batch(spans ...backend.Span) *backend.Batch {
	b := &backend.Batch{Spans: spans}
	for i, s := range spans {
		spans[i].Whole = true
		if window := t.program().Window(); window > 0 {
			for i := range s.FirstWindowPage(window) {
				s.WindowPages[i] = forgotten
			}
		}
		for range s.Rows {
			b.Tokens = append(b.Tokens, t.rng.Int32N(vocabulary))
		}
	}
	return b
}

// briefBatches is a prompt and one generated token.
func (t *trial) briefBatches() []*backend.Batch {
	s := t.sequences(1, 64)[0]
	return []*backend.Batch{t.batch(s.prompt(35)), t.batch(s.generate(1))}
}

// shortBatches is a short prompt, a generated token and a draft.
func (t *trial) shortBatches() []*backend.Batch {
	s := t.sequences(1, 32)[0]
	return []*backend.Batch{t.batch(s.prompt(11)), t.batch(s.generate(1)), t.batch(s.generate(3))}
}

// placedBatches mixes spans that have positions, all below 40, with plain ones.
func (t *trial) placedBatches() []*backend.Batch {
	placed := func(span backend.Span) backend.Span {
		for range span.Rows {
			span.Positions = append(span.Positions, op.Position{Base: t.rng.Int32N(40), Row: t.rng.Int32N(40), Column: t.rng.Int32N(40)})
		}
		return span
	}
	s := t.sequences(2, 64)
	return []*backend.Batch{t.batch(placed(s[0].prompt(33)), s[1].prompt(6)), t.batch(s[1].generate(1), placed(s[0].generate(2)))}
}

// variedBatches has what an engine sends: prompts long and short, with no
// outputs or many, single tokens, drafts, and all of them mixed in either order.
// Sizes recur with other contents, which catches state frozen into a recording.
func (t *trial) variedBatches() []*backend.Batch {
	s := t.sequences(3, 96)
	return []*backend.Batch{
		t.batch(withOutputs(s[0].prompt(37), 0)),
		t.batch(s[0].prompt(2)),
		t.batch(s[0].generate(1)),
		t.batch(s[1].prompt(1)),
		t.batch(s[0].generate(1), s[1].generate(1), withOutputs(s[2].prompt(30), 7)),
		t.batch(s[2].generate(1)),
		t.batch(s[0].generate(1), s[1].generate(1), s[2].generate(1)),
		t.batch(s[1].prompt(3), s[2].generate(5)),
		t.batch(s[0].generate(2)),
		t.batch(withOutputs(s[0].generate(10), 2), s[1].generate(1)),
	}
}

func describe(b *backend.Batch) string {
	var spans []string
	for _, s := range b.Spans {
		spans = append(spans, fmt.Sprintf("%d rows at %d with %d outputs", s.Rows, s.Start, s.Outputs))
	}
	return "a batch of " + strings.Join(spans, " and ")
}
