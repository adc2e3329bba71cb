package cpu

import (
	"fmt"
	"runtime"
	"slices"

	"mkbundle/runtime/internal/backend"
)

// Windows counts memory against its limit once it is committed, touched or not. So there the
// state is only reserved, and committed up to the highest page and slot that have been named.
const commitsOnUse = runtime.GOOS == "windows"

// commitBatch commits all that a checked batch names.
func (e *executable) commitBatch(b *backend.Batch) error {
	if !commitsOnUse {
		return nil
	}
	highest := [...]int32{backend.Full: -1, backend.Sliding: -1, backend.Recurrent: -1}
	name := func(group backend.Group, numbers ...int32) {
		if len(numbers) > 0 {
			highest[group] = max(highest[group], slices.Max(numbers))
		}
	}
	for i := range b.Spans {
		s := &b.Spans[i]
		pages := backend.PagesFor(s.End())
		name(backend.Full, s.Pages[:pages]...)
		if e.limits.Window > 0 {
			name(backend.Sliding, s.WindowPages[s.FirstWindowPage(e.limits.Window):pages]...)
		}
		if e.limits.Slots > 0 {
			name(backend.Recurrent, s.From, s.To)
			name(backend.Recurrent, s.Snapshots...)
		}
	}
	for group, copies := range [...][]backend.PageCopy{backend.Full: b.Copies, backend.Sliding: b.WindowCopies} {
		for _, c := range copies {
			name(backend.Group(group), c.From, c.To)
		}
	}
	for group, number := range highest {
		if err := e.commit(backend.StateRef{Group: backend.Group(group), Page: number}); err != nil {
			return err
		}
	}
	return nil
}

// commit commits a page or a slot, and those of its group before it.
func (e *executable) commit(ref backend.StateRef) error {
	if !commitsOnUse {
		return nil
	}
	for next := &e.committed[ref.Group]; *next <= ref.Page; *next++ {
		for _, piece := range e.pieces(backend.StateRef{Group: ref.Group, Page: *next}) {
			if err := commitMemory(piece); err != nil {
				return fmt.Errorf("%w: the system gives no more memory for the cache: %w", backend.ErrOutOfMemory, err)
			}
		}
	}
	return nil
}
