package backendtest

import (
	"fmt"
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func attentionCases() []testCase {
	var cases []testCase
	add := func(name string, quick bool, f *op.Attention, batches func(*trial) []*backend.Batch) {
		cases = append(cases, testCase{"Attention/" + name, quick, func(t *trial) error {
			t.attend(f)
			return t.agree(attentionTolerance(f), batches(t)...)
		}})
	}
	add("grouped", true, attention(6, 2, 64), (*trial).briefBatches)
	add("varied batches", false, attention(4, 2, 64), (*trial).variedBatches)
	add("shared pages", false, attention(2, 1, 64), (*trial).forkedBatches)
	add("drafts", false, attention(8, 1, 36), (*trial).draftBatches)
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
	add("sinks/drafts", false, sinks, (*trial).draftBatches)

	bidirectional := attention(2, 2, 32)
	bidirectional.Bidirectional = true
	add("bidirectional", false, bidirectional, (*trial).variedBatches)

	local, capped, biased := attention(2, 2, 32), attention(4, 2, 64), attention(4, 2, 32)
	local.Bidirectional, local.Window = true, 9
	add("bidirectional/window", false, local, (*trial).variedBatches)
	add("bidirectional/window/long", false, local, (*trial).longBatches)
	capped.Cap = 1.5
	add("soft cap", false, capped, (*trial).variedBatches)
	add("soft cap/drafts", false, capped, (*trial).draftBatches)
	for i := range biased.Heads * 11 {
		biased.DistanceBias = append(biased.DistanceBias, float32(i*7%13)/3)
	}
	biased.Bidirectional = true
	add("bidirectional/biased by distance", false, biased, (*trial).variedBatches)
	add("bidirectional/biased by distance/long", false, biased, (*trial).longBatches)

	sharp := attention(2, 1, 16)
	sharp.Scale = 4 // scores past 88 overflow a softmax that does not subtract their maximum
	add("large scores", false, sharp, (*trial).briefBatches)

	add("sliding", true, sliding(attention(2, 1, 64), 20), (*trial).briefBatches)
	add("sliding/varied batches", false, sliding(attention(2, 1, 64), 7), (*trial).variedBatches)
	add("sliding/long", false, sliding(attention(2, 1, 32), 150), (*trial).longBatches)
	add("sliding/drafts", false, sliding(attention(4, 2, 32), 70), (*trial).draftBatches)
	add("sliding/shared pages", false, sliding(attention(2, 1, 64), 24), (*trial).forkedBatches)
	add("sliding/recycled pages", false, sliding(attention(2, 1, 32), 40), (*trial).recycledBatches)

	const q8, f16 = op.CacheQ8, op.CacheF16
	add("Q8", true, cached(attention(4, 2, 64), q8, q8), (*trial).briefBatches)
	add("Q8/keys only", false, cached(attention(2, 1, 128), q8, f16), (*trial).variedBatches)
	add("Q8/values only", false, cached(attention(2, 2, 96), f16, q8), (*trial).variedBatches)
	add("Q8/long", false, cached(attention(2, 1, 32), q8, q8), (*trial).longBatches)
	add("Q8/sliding, shared pages", false, cached(sliding(attention(2, 1, 256), 24), q8, q8), (*trial).forkedBatches)

	add("narrow values", false, narrow(attention(4, 2, 48), 20), (*trial).variedBatches)
	add("narrow values/Q8", false, cached(narrow(attention(2, 2, 192), 128), q8, q8), (*trial).forkedBatches)
	add("latent", false, latent(attention(5, 1, op.MaxHeadWidth), 512), (*trial).briefBatches)
	add("latent/varied batches", false, latent(attention(4, 2, 72), 64), (*trial).variedBatches)
	add("latent/long", false, latent(attention(3, 1, 40), 32), (*trial).longBatches)
	add("latent/Q8, shared pages", false, cached(latent(attention(4, 1, 96), 64), q8, q8), (*trial).forkedBatches)

	return append(cases, cacheCases()...)
}

// cacheCases test what lasts in a cache, and ops that meet in one batch or one cache.
func cacheCases() []testCase {
	stale := func(f *op.Attention) func(*trial) error {
		return func(t *trial) error {
			t.attend(f)
			return staleState(t, attentionTolerance(f))
		}
	}
	return []testCase{
		{"Attention/stale pages", false, stale(attention(2, 1, 64))},
		{"Attention/latent/stale pages", false, stale(latent(attention(2, 1, 40), 32))},
		{"Attention/Q8/stale pages", false, stale(cached(attention(2, 1, 64), op.CacheQ8, op.CacheQ8))},
		{"Attention/shared cache", false, func(t *trial) error { return sharedCache(t, attention(4, 2, 64)) }},
		{"Attention/shared cache/sliding", false, func(t *trial) error { return sharedCache(t, sliding(attention(2, 1, 32), 24)) }},
		{"Attention/sliding/beside a full cache", false, func(t *trial) error {
			t.attend(sliding(attention(2, 1, 32), 24))
			t.attend(attention(2, 1, 64))
			return t.agree(rounded, slices.Concat(t.forkedBatches(), t.recycledBatches())...)
		}},
	}
}

// attentionTolerance allows for queries rounded to 8 bits, whose error the softmax enlarges.
func attentionTolerance(f *op.Attention) float64 {
	if f.Cache.Keys == op.CacheQ8 {
		return chained
	}
	return rounded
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

// draftBatches checks drafts deep in a context: alone, across a multiple of 64
// positions, beside single tokens, and so many that the batch is a large one.
func (t *trial) draftBatches() []*backend.Batch {
	s := t.sequences(3, 224)
	return []*backend.Batch{
		t.batch(s[0].prompt(126), s[1].prompt(70), s[2].prompt(1)),
		t.batch(s[0].generate(5)),
		t.batch(s[1].generate(1), s[0].generate(2), s[2].generate(1)),
		t.batch(s[0].generate(16)),
		t.batch(s[0].generate(9), s[2].generate(1), s[1].generate(9)),
	}
}

// forkedBatches branches a sequence in the middle of its second page: the branch
// shares the first page and goes on in a copy of the second, which the trunk
// writes in the same batch.
func (t *trial) forkedBatches() []*backend.Batch {
	s := t.sequences(2, 96)
	trunk, branch := s[0], s[1]
	first := t.batch(trunk.prompt(50))
	branch.pages[0], branch.windowPages[0], branch.length = trunk.pages[0], trunk.windowPages[0], 41
	fork := t.batch(trunk.generate(1), branch.prompt(4))
	fork.Copies = []backend.PageCopy{{From: trunk.pages[1], To: branch.pages[1]}}
	if t.program().Window() > 0 {
		fork.WindowCopies = []backend.PageCopy{{From: trunk.windowPages[1], To: branch.windowPages[1]}}
	}
	both := t.batch(trunk.generate(1), branch.generate(1))

	// A batch of one token may carry a copy as well.
	branch.length = 35
	again := t.batch(branch.generate(1))
	again.Copies, again.WindowCopies = fork.Copies, fork.WindowCopies
	return []*backend.Batch{first, fork, both, again}
}

// recycledBatches takes a sequence many times round a ring of four window pages.
func (t *trial) recycledBatches() []*backend.Batch {
	s := t.sequences(1, 400)[0]
	for i := range s.windowPages {
		s.windowPages[i] = int32(3 * i % 4)
	}
	var batches []*backend.Batch
	for range 7 {
		batches = append(batches, t.batch(s.prompt(47)), t.batch(s.generate(1)), t.batch(s.generate(3)))
	}
	return batches
}

// staleState fills pages or a slot with NaN, then reuses them for a shorter sequence.
func staleState(t *trial, tolerance float64) error {
	s := t.sequences(1, 64)[0]
	poison := t.batch(s.prompt(64))
	s.length = 0
	return t.agreeAfterNaN(tolerance, poison, t.batch(s.prompt(3)), t.batch(s.generate(1)), t.batch(s.prompt(33)), t.batch(s.generate(2)))
}

// sharedCache has two ops read what a third stores, one of them for selected rows only.
func sharedCache(t *trial, f *op.Attention) error {
	t.attend(f)
	width := f.Heads * f.Cache.HeadWidth
	t.output(t.record(f, width, t.scaledInput(width, 2)))
	t.output(t.record(f, width, t.selected(t.scaledInput(width, 2))))
	return t.agree(rounded, slices.Concat(t.variedBatches(), t.forkedBatches())...)
}
