package backendtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func contractCases() []testCase {
	return []testCase{
		{"Contract/bad batches are errors", false, badBatches},
		{"Contract/bad window pages and slots are errors", false, badNumbers},
		{"Contract/saved pages load elsewhere", false, func(t *trial) error {
			t.attend(attention(2, 2, 32))
			t.attend(attention(2, 1, 64))
			return saveAndLoad(t, backend.Full)
		}},
		{"Contract/every group loads elsewhere", false, func(t *trial) error {
			t.attend(cached(attention(2, 2, 32), op.CacheQ8, op.CacheQ8))
			t.attend(sliding(attention(2, 1, 64), 20))
			t.output(t.conv(t.input(40), 4))
			t.deltaNetOfInputs(2, 1, 32)
			return saveAndLoad(t, backend.Full, backend.Sliding, backend.Recurrent)
		}},
		{"Contract/size covers the cache", false, func(t *trial) error {
			t.attend(attention(4, 2, 64))
			return sizeCovers(t, 100*backend.PageTokens*2*2*64*2)
		}},
		{"Contract/size covers only the window", false, func(t *trial) error {
			t.attend(sliding(attention(4, 2, 64), 100))
			return sizeCovers(t, 10*backend.PageTokens*2*2*64*2)
		}},
		{"Contract/size covers the slots", false, func(t *trial) error {
			t.deltaNetOfInputs(4, 2, 64)
			return sizeCovers(t, 10*4*64*64*4)
		}},
	}
}

func badBatches(t *trial) error {
	t.attend(attention(2, 1, 32))
	batches := t.briefBatches()
	p, err := t.compilePair(batches, t.segment)
	if err != nil {
		return err
	}
	prompt, next := batches[0], batches[1]
	if err := p.agree(0, prompt, t.inputs(t.segment, prompt), rounded); err != nil {
		return err
	}
	pages := prompt.Spans[0].Pages
	wrongCopy := t.batch(next.Spans...)
	wrongCopy.Copies = []backend.PageCopy{{From: pages[0], To: 2}}
	for name, b := range map[string]*backend.Batch{
		"too many rows":              t.batch(backend.Span{Rows: 36, Pages: pages}),
		"too many outputs":           t.batch(backend.Span{Rows: 2, Outputs: 2, Pages: pages}),
		"too few pages":              t.batch(backend.Span{Start: 32, Rows: 1, Pages: pages[:1]}),
		"a page outside the cache":   t.batch(backend.Span{Rows: 1, Pages: []int32{2}}),
		"a copy outside the cache":   wrongCopy,
		"a negative position":        t.batch(backend.Span{Start: -1, Rows: 1, Pages: pages}),
		"more tokens than span rows": {Tokens: []int32{0, 0}, Spans: next.Spans},
	} {
		if p.device.Run(0, b, t.inputs(t.segment, b), outputs(t.segment, b)) == nil {
			return fmt.Errorf("a batch with %s must be an error", name)
		}
	}
	if p.device.Run(0, prompt, t.inputs(t.segment, next), outputs(t.segment, prompt)) == nil {
		return errors.New("a short input must be an error")
	}
	if p.device.Run(1, next, nil, nil) == nil {
		return errors.New("an unknown segment must be an error")
	}
	if err := p.agree(0, next, t.inputs(t.segment, next), rounded); err != nil {
		return fmt.Errorf("a refused batch must change no state: %w", err)
	}
	return nil
}

// badNumbers names window pages and slots that do not exist.
func badNumbers(t *trial) error {
	t.attend(sliding(attention(2, 1, 32), 20))
	t.output(t.conv(t.input(32), 4))
	batches := t.briefBatches()
	e, err := t.compile(t.device, batches, t.segment)
	if err != nil {
		return err
	}
	for name, spoil := range map[string]func(*backend.Batch){
		"too few window pages":            func(b *backend.Batch) { b.Spans[0].WindowPages = []int32{0} },
		"a window page outside the cache": func(b *backend.Batch) { b.Spans[0].WindowPages = []int32{0, 2} },
		"a window copy outside the cache": func(b *backend.Batch) { b.WindowCopies = []backend.PageCopy{{From: 2}} },
		"an unknown slot to start from":   func(b *backend.Batch) { b.Spans[0].From = 1 },
		"an unknown slot to end in":       func(b *backend.Batch) { b.Spans[0].To = -1 },
	} {
		b := t.batch(batches[1].Spans[0])
		spoil(b)
		if e.Run(0, b, t.inputs(t.segment, b), outputs(t.segment, b)) == nil {
			return fmt.Errorf("a batch with %s must be an error", name)
		}
	}
	return nil
}

// saveAndLoad moves a sequence to another executable, with the two pages or slots of each group swapped.
func saveAndLoad(t *trial, groups ...backend.Group) error {
	batches := t.briefBatches()
	prompt, next := batches[0], batches[1]
	moved := t.batch(next.Spans[0])
	s := &moved.Spans[0]
	s.Pages, s.WindowPages = []int32{s.Pages[1], s.Pages[0]}, []int32{s.WindowPages[1], s.WindowPages[0]}
	s.From, s.To = 1, 1
	first, err := t.compile(t.device, append(batches, moved), t.segment)
	if err != nil {
		return err
	}
	second, err := t.compile(t.device, append(batches, moved), t.segment)
	if err != nil {
		return err
	}
	if _, err := run(first, 0, t.segment, prompt, t.inputs(t.segment, prompt)); err != nil {
		return err
	}
	for _, g := range groups {
		if err := moveSwapped(first, second, g); err != nil {
			return err
		}
	}
	in := t.inputs(t.segment, next)
	want, err := run(first, 0, t.segment, next, in)
	if err != nil {
		return err
	}
	got, err := run(second, 0, t.segment, moved, in)
	if err != nil {
		return err
	}
	for i, v := range t.segment.Out {
		if err := compare(got[i], want[i], v.Width, exact); err != nil {
			return fmt.Errorf("a loaded page must act as the saved one: %w", err)
		}
	}
	for _, g := range groups {
		if first.Save(backend.StateRef{Group: g, Page: 2}, io.Discard) == nil || second.Load(backend.StateRef{Group: g}, &bytes.Buffer{}) == nil {
			return errors.New("an unknown page and a short read must be errors")
		}
	}
	return nil
}

func moveSwapped(from, to backend.Executable, g backend.Group) error {
	var saved bytes.Buffer
	zero, one := backend.StateRef{Group: g}, backend.StateRef{Group: g, Page: 1}
	if err := errors.Join(from.Save(zero, &saved), from.Save(one, &saved), to.Load(one, &saved), to.Load(zero, &saved)); err != nil {
		return fmt.Errorf("pages must save and load: %w", err)
	}
	if saved.Len() > 0 {
		return fmt.Errorf("loading must read all that was saved, but left %d bytes", saved.Len())
	}
	return nil
}

// sizeCovers asks for the size of the recorded op, which needs that many bytes of state.
func sizeCovers(t *trial, state int64) error {
	limits := backend.Limits{Rows: 8, Outputs: 1, Spans: 1, Pages: 100, Window: t.program().Window()}
	if limits.Window > 0 {
		limits.WindowPages = 10
	}
	if t.program().IsRecurrent() {
		limits.Slots = 10
	}
	if err := t.device.Check(t.segment.Ops[0], limits); err != nil {
		return refusal{err}
	}
	size := t.device.Size(backend.Part{Segments: []backend.Segment{t.segment}}, limits)
	if size.State < state || size.State > 4*state {
		return fmt.Errorf("the size must count about %d bytes of state, not %d", state, size.State)
	}
	return nil
}
