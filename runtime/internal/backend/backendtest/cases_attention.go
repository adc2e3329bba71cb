package backendtest

import (
	"fmt"
	"math"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func attentionCases() []testCase {
	var cases []testCase
	add := func(name string, quick bool, f *op.Attention, batches func(*trial) []*backend.Batch) {
		cases = append(cases, testCase{"Attention/" + name, quick, func(t *trial) error {
			t.attend(f)
			return t.agree(rounded, batches(t)...)
		}})
	}
	add("grouped", true, attention(6, 2, 64), (*trial).briefBatches)
	add("varied batches", false, attention(4, 2, 64), (*trial).variedBatches)
	add("shared pages", false, attention(2, 1, 64), (*trial).forkedBatches)
	add("long", false, attention(2, 1, 32), (*trial).longBatches)
	for _, s := range [][3]int{{3, 3, 16}, {2, 2, 64}, {9, 1, 32}, {2, 1, 80}, {2, 2, 96}, {2, 1, 100}, {4, 1, 128}, {2, 1, 256}, {1, 1, 512}} {
		add(fmt.Sprintf("%d heads on %d of %d", s[0], s[1], s[2]), false, attention(s[0], s[1], s[2]), (*trial).briefBatches)
	}

	window, longWindow := attention(2, 1, 64), attention(2, 1, 32)
	window.Window, longWindow.Window = 7, 150
	add("window", false, window, (*trial).variedBatches)
	add("long window", false, longWindow, (*trial).longBatches)

	sinks := attention(4, 2, 64)
	sinks.Sinks = []float32{4, -1, 2.5, 0}
	add("sinks", false, sinks, (*trial).variedBatches)

	bidirectional := attention(2, 2, 32)
	bidirectional.Bidirectional = true
	add("bidirectional", false, bidirectional, (*trial).variedBatches)

	sharp := attention(2, 1, 16)
	sharp.Scale = 4 // scores past 88 overflow a softmax that does not subtract their maximum
	add("large scores", false, sharp, (*trial).briefBatches)

	return append(cases, testCase{"Attention/stale pages", false, stalePages})
}

// longBatches reaches past the tiles and splits of any kernel.
func (t *trial) longBatches() []*backend.Batch {
	s := t.sequences(2, 600)
	return []*backend.Batch{
		t.batch(s[0].prompt(290)),
		t.batch(s[0].prompt(285), s[1].prompt(3)),
		t.batch(s[0].generate(1)),
		t.batch(s[1].generate(1), s[0].generate(1)),
		t.batch(s[0].generate(3)),
	}
}

// forkedBatches branches a sequence in the middle of its second page: the branch
// shares the first page and goes on in a copy of the second, which the trunk
// writes in the same batch.
func (t *trial) forkedBatches() []*backend.Batch {
	s := t.sequences(2, 96)
	trunk, branch := s[0], s[1]
	first := t.batch(trunk.prompt(50))
	branch.pages[0], branch.length = trunk.pages[0], 41
	fork := t.batch(trunk.generate(1), branch.prompt(4))
	fork.Copies = []backend.PageCopy{{From: trunk.pages[1], To: branch.pages[1]}}
	both := t.batch(trunk.generate(1), branch.generate(1))

	// A batch of one token may carry a copy as well.
	branch.length = 35
	again := t.batch(branch.generate(1))
	again.Copies = fork.Copies
	return []*backend.Batch{first, fork, both, again}
}

// stalePages fills pages with NaN, then reuses them for a shorter sequence.
func stalePages(t *trial) error {
	t.attend(attention(2, 1, 64))
	s := t.sequences(1, 64)[0]
	poison := t.batch(s.prompt(64))
	s.length = 0
	batches := []*backend.Batch{t.batch(s.prompt(3)), t.batch(s.generate(1)), t.batch(s.prompt(33)), t.batch(s.generate(2))}
	p, err := t.compilePair(append(batches, poison), t.segment)
	if err != nil {
		return err
	}
	in := t.inputs(t.segment, poison)
	for _, rows := range in {
		for i := range rows {
			rows[i] = float32(math.NaN())
		}
	}
	if _, err := run(p.device, 0, t.segment, poison, in); err != nil {
		return err
	}
	for _, b := range batches {
		if err := p.agree(0, b, t.inputs(t.segment, b), rounded); err != nil {
			return fmt.Errorf("what a page holds past a span's end must have no effect: %w", err)
		}
	}
	return nil
}
