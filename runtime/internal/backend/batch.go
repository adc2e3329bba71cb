package backend

import (
	"cmp"
	"fmt"
	"iter"

	"mkbundle/runtime/internal/op"
)

// PageTokens is the number of positions in a page of a cache.
const PageTokens = 32

// PagesFor returns how many pages hold that many positions.
func PagesFor(positions int) int { return (positions + PageTokens - 1) / PageTokens }

// MaxSnapshots is the most that a span may have.
const MaxSnapshots = 4

// A Batch is all that changes between steps. The engine owns the page numbers
// in it, and the backends own the bytes behind them.
type Batch struct {
	// Tokens has a token for each row, span after span.
	Tokens []int32
	// Spans has at most one span for each sequence. On the CPU a row's result
	// does not depend on what else is in its span or its batch.
	Spans []Span
	// Copies are applied, in order and before any row is stored, to every cache
	// that keeps all positions, and WindowCopies to those of the sliding group.
	Copies, WindowCopies []PageCopy
	// Abandoned, unless nil, may be asked during Run, on its goroutine. Once it is
	// true, only the copies must still be made: the results, the rows' places in the
	// caches and the slots to be written may then hold anything.
	Abandoned func() bool
	// Reached, unless nil, may be told during Run, on its goroutine, which layer has begun. It must not block.
	Reached func(layer int)
}

// CopiesOf returns the page copies that apply to a cache.
func (b *Batch) CopiesOf(c *op.Cache) []PageCopy {
	if c.Window > 0 {
		return b.WindowCopies
	}
	return b.Copies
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
	// WindowPages is Pages for the sliding group. Entries before FirstWindowPage
	// are forgotten: they may hold any number, and must not be followed.
	WindowPages []int32
	// Recurrent ops start from their state in slot From, or from zeros when Start
	// is 0, and leave the state after the last row in slot To. No other span of
	// the batch names To. If the two differ, From is left as it was: a checkpoint.
	From, To int32
	// Snapshots are slots that get the state after each of the first rows, so that a
	// sequence can go back to them. Nothing else in the batch names them.
	Snapshots []int32
	// Positions, unless nil, has what Embed and Rope take as the position of each
	// row. Caches and attention go by a row's place in its sequence all the same.
	Positions []op.Position
	// Whole lets the rows see one another, where attention is bidirectional.
	Whole bool
}

// Position returns the position of the row that has that place in its sequence.
func (s *Span) Position(place int) op.Position {
	if s.Positions == nil {
		return op.Position{Base: int32(place)}
	}
	return s.Positions[place-s.Start]
}

// End returns the position after the span's last row.
func (s *Span) End() int { return s.Start + s.Rows }

// PagesOf returns the span's page table for a cache.
func (s *Span) PagesOf(c *op.Cache) []int32 {
	if c.Window > 0 {
		return s.WindowPages
	}
	return s.Pages
}

// FirstWindowPage returns the index of the first page that the span sees through a window.
func (s *Span) FirstWindowPage(window int) int { return max(0, s.Start-window+1) / PageTokens }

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

// Indexes yields each row and the row of a table that op.Embed takes for it.
func (b *Batch) Indexes(by op.Index) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		row := 0
		for i := range b.Spans {
			s := &b.Spans[i]
			for position := s.Start; position < s.End(); position++ {
				if !yield(row, s.Index(by, b.Tokens[row], position)) {
					return
				}
				row++
			}
		}
	}
}

// Index returns the row of a table that op.Embed takes for a token of the span.
func (s *Span) Index(by op.Index, token int32, place int) int {
	if by == op.ByToken {
		return int(token)
	}
	return s.Position(place).Along(by)
}

// Check reports why the batch is malformed or beyond the limits.
func (b *Batch) Check(l Limits) error {
	if len(b.Tokens) == 0 || len(b.Tokens) > l.Rows || len(b.Spans) > l.Spans {
		return fmt.Errorf("a batch of %d rows in %d spans is outside the limits of %d rows and %d spans",
			len(b.Tokens), len(b.Spans), l.Rows, l.Spans)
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
	for group, copies := range [...][]PageCopy{Full: b.Copies, Sliding: b.WindowCopies} {
		if len(copies) > l.Spans {
			return fmt.Errorf("a batch has %d page copies; the limit is %d", len(copies), l.Spans)
		}
		for _, c := range copies {
			if err := l.checkAll(Group(group), c.From, c.To); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Span) check(l Limits) error {
	if s.Rows <= 0 || s.Rows > l.Rows || s.Outputs < 0 || s.Outputs > s.Rows {
		return fmt.Errorf("has %d rows and %d outputs", s.Rows, s.Outputs)
	}
	if s.Positions != nil && len(s.Positions) != s.Rows {
		return fmt.Errorf("has %d positions for %d rows", len(s.Positions), s.Rows)
	}
	if s.Start < 0 || s.Start > min(len(s.Pages), l.Pages)*PageTokens-s.Rows {
		return fmt.Errorf("%d rows from position %d do not fit its %d pages in a cache of %d", s.Rows, s.Start, len(s.Pages), l.Pages)
	}
	pages := PagesFor(s.End())
	if l.Window > 0 {
		if len(s.WindowPages) < pages {
			return fmt.Errorf("has %d window pages, want %d", len(s.WindowPages), pages)
		}
		if err := l.checkAll(Sliding, s.WindowPages[s.FirstWindowPage(l.Window):pages]...); err != nil {
			return err
		}
	}
	if len(s.Snapshots) > min(s.Rows, MaxSnapshots) {
		return fmt.Errorf("has %d snapshots of %d rows; the limit is %d", len(s.Snapshots), s.Rows, MaxSnapshots)
	}
	if l.Slots > 0 {
		if err := cmp.Or(l.checkAll(Recurrent, s.From, s.To), l.checkAll(Recurrent, s.Snapshots...)); err != nil {
			return err
		}
	}
	return l.checkAll(Full, s.Pages[:pages]...)
}

// CheckPage reports a page number that the caches which keep all positions do not have.
func (l Limits) CheckPage(page int32) error { return l.checkAll(Full, page) }

// CheckRef reports a page or slot that does not exist.
func (l Limits) CheckRef(ref StateRef) error { return l.checkAll(ref.Group, ref.Page) }

func (l Limits) checkAll(g Group, numbers ...int32) error {
	name, limit := "page", l.Pages
	switch g {
	case Sliding:
		name, limit = "window page", l.WindowPages
	case Recurrent:
		name, limit = "slot", l.Slots
	}
	for _, n := range numbers {
		if n < 0 || int(n) >= limit {
			return fmt.Errorf("there is no %s %d among %d", name, n, limit)
		}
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
			if err := b.checkIndexes(embed); err != nil {
				return err
			}
		}
	}
	if err := b.CheckBuffers(s.In, in); err != nil {
		return err
	}
	return b.CheckBuffers(s.Out, out)
}

func (b *Batch) checkIndexes(f *op.Embed) error {
	for _, index := range b.Indexes(f.By) {
		switch {
		case index >= 0 && index < f.Table.Rows:
		case f.By == op.ByToken:
			return fmt.Errorf("token %d is outside the vocabulary of %d", index, f.Table.Rows)
		default:
			return fmt.Errorf("tensor %s has no row %d", f.Table.Name, index)
		}
	}
	return nil
}

// CheckBuffers reports a buffer that is missing, or is not the size that its value has in this batch.
func (b *Batch) CheckBuffers(values []op.Value, buffers [][]float32) error {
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
