package backendtest

import (
	"bytes"
	"errors"
	"fmt"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func contractCases() []testCase {
	return []testCase{
		{"Contract/bad batches are errors", false, badBatches},
		{"Contract/saved pages load elsewhere", false, saveAndLoad},
		{"Contract/size covers the cache", false, sizeCoversCache},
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

// saveAndLoad moves a sequence to another executable, with its two pages swapped.
func saveAndLoad(t *trial) error {
	t.attend(attention(2, 2, 32))
	t.attend(attention(2, 1, 64))
	batches := t.briefBatches()
	prompt, next := batches[0], batches[1]
	first, err := t.compile(t.device, batches, t.segment)
	if err != nil {
		return err
	}
	second, err := t.compile(t.device, batches, t.segment)
	if err != nil {
		return err
	}
	if _, err := run(first, 0, t.segment, prompt, t.inputs(t.segment, prompt)); err != nil {
		return err
	}
	var saved bytes.Buffer
	err = errors.Join(first.Save(backend.StateRef{Page: 0}, &saved), first.Save(backend.StateRef{Page: 1}, &saved),
		second.Load(backend.StateRef{Page: 1}, &saved), second.Load(backend.StateRef{Page: 0}, &saved))
	if err != nil {
		return fmt.Errorf("pages must save and load: %w", err)
	}
	if saved.Len() > 0 {
		return fmt.Errorf("loading must read all that was saved, but left %d bytes", saved.Len())
	}

	in := t.inputs(t.segment, next)
	want, err := run(first, 0, t.segment, next, in)
	if err != nil {
		return err
	}
	pages := next.Spans[0].Pages
	pages[0], pages[1] = pages[1], pages[0]
	got, err := run(second, 0, t.segment, next, in)
	if err != nil {
		return err
	}
	for i, v := range t.segment.Out {
		if err := compare(got[i], want[i], v.Width, exact); err != nil {
			return fmt.Errorf("a loaded page must act as the saved one: %w", err)
		}
	}
	if first.Save(backend.StateRef{Page: 2}, &saved) == nil || second.Load(backend.StateRef{}, &saved) == nil {
		return errors.New("an unknown page and a short read must be errors")
	}
	return nil
}

func sizeCoversCache(t *trial) error {
	t.attend(attention(4, 2, 64))
	limits := backend.Limits{Rows: 8, Outputs: 1, Spans: 1, Pages: 100}
	if err := t.device.Check(t.segment.Ops[0], limits); err != nil {
		return refusal{err}
	}
	const keysAndValues = 100 * backend.PageTokens * 2 * 2 * 64 * 2
	if size := t.device.Size(backend.Part{Segments: []backend.Segment{t.segment}}, limits); size.State < keysAndValues {
		return fmt.Errorf("the size must count %d bytes of cache, not %d", keysAndValues, size.State)
	}
	return nil
}

func invarianceCases(types []quant.Type) []testCase {
	cases := []testCase{{"Invariant/long attention", false, func(t *trial) error {
		t.attend(attention(6, 2, 32))
		return invariant(t, 700)
	}}}
	for _, typ := range types {
		cases = append(cases, testCase{fmt.Sprint("Invariant/layer/", typ), false, func(t *trial) error {
			t.layer(typ)
			return invariant(t, 41)
		}})
	}
	return cases
}

// invariant runs a prompt and seven generated tokens twice: alone and one token
// at a time, then cut differently, as one draft, and beside another sequence.
func invariant(t *trial, promptRows int) error {
	const generated = 7
	s := t.sequences(3, promptRows+2*generated)
	alone := []*backend.Batch{t.batch(s[0].prompt(promptRows))}
	for range generated {
		alone = append(alone, t.batch(s[0].generate(1)))
	}
	crowded := []*backend.Batch{
		t.batch(s[2].prompt(5), s[1].prompt(1)),
		t.batch(s[2].generate(2), s[1].prompt(promptRows-4)),
		t.batch(s[2].prompt(4), s[1].prompt(3)),
		t.batch(s[2].generate(1), s[1].generate(generated)),
	}
	e, err := t.compile(t.device, append(crowded, alone...), t.segment)
	if err != nil {
		return err
	}
	text := t.inputs(t.segment, t.batch(backend.Span{Rows: promptRows + generated}))
	var results [2][]float32
	for i, batches := range [][]*backend.Batch{alone, crowded} {
		for _, b := range batches {
			rows, err := t.runLastSpan(e, b, text)
			if err != nil {
				return err
			}
			results[i] = append(results[i], rows...)
		}
	}
	n := (1 + generated) * t.segment.Out[0].Width
	if !sameBits(results[0][len(results[0])-n:], results[1][len(results[1])-n:]) {
		return errors.New("a row's result must not depend on the rest of its batch")
	}
	return nil
}

// runLastSpan runs a batch whose last span reads its rows from text, and returns that span's results.
func (t *trial) runLastSpan(e backend.Executable, b *backend.Batch, text [][]float32) ([]float32, error) {
	last := b.Spans[len(b.Spans)-1]
	in := t.inputs(t.segment, b)
	for i, v := range t.segment.In {
		copy(in[i][(len(b.Tokens)-last.Rows)*v.Width:], text[i][last.Start*v.Width:last.End()*v.Width])
	}
	out, err := run(e, 0, t.segment, b, in)
	if err != nil {
		return nil, err
	}
	return out[0][len(out[0])-rowsOf(t.segment.Out[0], last)*t.segment.Out[0].Width:], nil
}

func rowsOf(v op.Value, s backend.Span) int {
	if v.Selected {
		return s.Outputs
	}
	return s.Rows
}
