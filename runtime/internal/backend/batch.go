package backend

import (
	"fmt"

	"mkbundle/runtime/internal/op"
)

// PageTokens is the number of positions in a page of a cache.
const PageTokens = 32

// PagesFor returns how many pages hold that many positions.
func PagesFor(positions int) int { return (positions + PageTokens - 1) / PageTokens }

// A Batch is all that changes between steps. The engine owns the page numbers
// in it, and the backends own the bytes behind them.
type Batch struct {
	// Tokens has a token for each row, span after span.
	Tokens []int32
	// Spans has at most one span for each sequence. Backends are fastest when
	// generated spans come before prompt spans.
	Spans []Span
	// Copies are applied to every cache, in order, before any row is stored.
	Copies []PageCopy
}

// A Span is a run of consecutive tokens of one sequence.
type Span struct {
	// Start is the position of the first row. All earlier positions are cached.
	Start int
	Rows  int
	// Outputs is how many of the last rows want logits.
	Outputs int
	// Pages maps position p to page Pages[p/PageTokens], up to the last row.
	// Spans may share the pages that none of them writes. What a page holds past
	// the span's last row is arbitrary, NaN included, and must have no effect.
	Pages []int32
	// Prompt tells prompt tokens from generated ones. A backend may round the
	// two differently, as it may the logits of a prompt span with several
	// outputs. On the CPU nothing else about a batch changes a row's result.
	Prompt bool
}

// End returns the position after the span's last row.
func (s *Span) End() int { return s.Start + s.Rows }

// A PageCopy overwrites page To with page From, so that a sequence can go on
// from the middle of a shared page.
type PageCopy struct {
	From, To int32
}

// Outputs returns the number of rows that want logits.
func (b *Batch) Outputs() int {
	n := 0
	for i := range b.Spans {
		n += b.Spans[i].Outputs
	}
	return n
}

// RowsOf returns the number of rows that v has in this batch.
func (b *Batch) RowsOf(v op.Value) int {
	if v.Selected {
		return b.Outputs()
	}
	return len(b.Tokens)
}

// Check reports why the batch is malformed or beyond the limits.
func (b *Batch) Check(l Limits) error {
	if len(b.Tokens) == 0 || len(b.Tokens) > l.Rows || len(b.Spans) > l.Spans || len(b.Copies) > l.Spans {
		return fmt.Errorf("a batch of %d rows, %d spans and %d copies is outside the limits of %d rows and %d spans",
			len(b.Tokens), len(b.Spans), len(b.Copies), l.Rows, l.Spans)
	}
	rows := 0
	for i := range b.Spans {
		if err := b.Spans[i].check(l); err != nil {
			return fmt.Errorf("span %d: %w", i, err)
		}
		rows += b.Spans[i].Rows
	}
	if rows != len(b.Tokens) {
		return fmt.Errorf("the spans have %d rows, but there are %d tokens", rows, len(b.Tokens))
	}
	if b.Outputs() > l.Outputs {
		return fmt.Errorf("%d rows want logits; the limit is %d", b.Outputs(), l.Outputs)
	}
	for _, c := range b.Copies {
		if err := l.CheckPage(c.From); err != nil {
			return err
		}
		if err := l.CheckPage(c.To); err != nil {
			return err
		}
	}
	return nil
}

func (s *Span) check(l Limits) error {
	if s.Rows <= 0 || s.Rows > l.Rows || s.Outputs < 0 || s.Outputs > s.Rows {
		return fmt.Errorf("has %d rows and %d outputs", s.Rows, s.Outputs)
	}
	if s.Start < 0 || s.Start > min(len(s.Pages), l.Pages)*PageTokens-s.Rows {
		return fmt.Errorf("%d rows from position %d do not fit its %d pages in a cache of %d", s.Rows, s.Start, len(s.Pages), l.Pages)
	}
	for _, page := range s.Pages[:PagesFor(s.End())] {
		if err := l.CheckPage(page); err != nil {
			return err
		}
	}
	return nil
}

// CheckPage reports a page number that the caches do not have.
func (l Limits) CheckPage(page int32) error {
	if page < 0 || int(page) >= l.Pages {
		return fmt.Errorf("page %d is outside a cache of %d", page, l.Pages)
	}
	return nil
}

// CheckRun reports why the arguments of Executable.Run are invalid. After it,
// no index that a batch supplies can lead a kernel outside its memory.
func (p Part) CheckRun(l Limits, segment int, b *Batch, in, out [][]float32) error {
	if segment < 0 || segment >= len(p.Segments) {
		return fmt.Errorf("there is no segment %d", segment)
	}
	if err := b.Check(l); err != nil {
		return err
	}
	s := &p.Segments[segment]
	for i := range s.Ops {
		if embed, ok := s.Ops[i].Func.(*op.Embed); ok {
			for _, token := range b.Tokens {
				if token < 0 || int(token) >= embed.Table.Rows {
					return fmt.Errorf("token %d is outside the vocabulary of %d", token, embed.Table.Rows)
				}
			}
		}
	}
	if err := b.checkBuffers(s.In, in); err != nil {
		return err
	}
	return b.checkBuffers(s.Out, out)
}

func (b *Batch) checkBuffers(values []op.Value, buffers [][]float32) error {
	if len(buffers) != len(values) {
		return fmt.Errorf("got %d buffers for %d values", len(buffers), len(values))
	}
	for i, v := range values {
		if want := b.RowsOf(v) * v.Width; len(buffers[i]) != want {
			return fmt.Errorf("the buffer of value %d has %d floats, want %d", v.ID, len(buffers[i]), want)
		}
	}
	return nil
}
