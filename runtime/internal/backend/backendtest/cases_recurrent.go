package backendtest

import (
	"fmt"
	"math"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func (t *trial) conv(x op.Value, taps int) op.Value {
	state := &op.State{Name: "conv", Floats: (taps - 1) * x.Width}
	return t.record(&op.Conv{State: state, Taps: taps, Weights: t.floats(taps*x.Width, 0, 0.6)}, x.Width, x)
}

func (t *trial) deltaNet(x, alpha, beta op.Value, keyHeads int) op.Value {
	heads := alpha.Width
	f := &op.DeltaNet{
		Heads: heads, KeyHeads: keyHeads, HeadWidth: x.Width / (2*keyHeads + heads),
		Decay: decays(heads), DecayBias: t.floats(heads, 0, 1), Epsilon: 1e-6,
	}
	f.State = &op.State{Name: "delta", Floats: heads * f.HeadWidth * f.HeadWidth}
	return t.record(f, heads*f.HeadWidth, x, alpha, beta)
}

func (t *trial) deltaNetOfInputs(heads, keyHeads, headWidth int) {
	t.output(t.deltaNet(t.input((2*keyHeads+heads)*headWidth), t.input(heads), t.input(heads), keyHeads))
}

func (t *trial) scanOfInputs(heads, headWidth, groups, stateSize int, dtDeviation float64) {
	f := &op.Scan{
		State: &op.State{Name: "scan", Floats: heads * headWidth * stateSize},
		Heads: heads, HeadWidth: headWidth, Groups: groups, StateSize: stateSize,
		Decay: decays(heads), StepBias: t.floats(heads, 0, 1), Skip: t.floats(heads, 1, 1),
	}
	t.output(t.record(f, heads*headWidth, t.input(heads*headWidth+2*groups*stateSize), t.scaledInput(heads, dtDeviation)))
}

// decays gives the first head a long memory, and each later one a shorter.
func decays(heads int) (rates []float32) {
	for h := range heads {
		rates = append(rates, -float32(0.005*math.Pow(1000, float64(h)/float64(heads))))
	}
	return rates
}

// last returns the function of the op recorded last.
func last[F op.Func](t *trial) F { return t.segment.Ops[len(t.segment.Ops)-1].Func.(F) }

func recurrentCases() []testCase {
	var cases []testCase
	add := func(name string, quick bool, batches func(*trial) []*backend.Batch, record func(*trial)) {
		cases = append(cases, testCase{name, quick, func(t *trial) error {
			record(t)
			return t.agree(precise, batches(t)...)
		}})
	}
	for _, kind := range []struct {
		name   string
		record func(*trial)
	}{
		{"Conv", func(t *trial) { t.output(t.conv(t.input(96), 4)) }},
		{"DeltaNet", func(t *trial) { t.deltaNetOfInputs(4, 2, 32) }},
		{"Scan", func(t *trial) { t.scanOfInputs(4, 32, 2, 16, 1) }},
	} {
		add(kind.name+"/brief", true, (*trial).shortBatches, kind.record)
		add(kind.name+"/varied batches", false, (*trial).variedBatches, kind.record)
		add(kind.name+"/long", false, (*trial).longBatches, kind.record)
		add(kind.name+"/snapshots", true, (*trial).snapshotBatches, kind.record)
		add(kind.name+"/checkpoints", false, (*trial).checkpointBatches, kind.record)
		cases = append(cases, testCase{kind.name + "/stale slot", false, func(t *trial) error {
			kind.record(t)
			return staleState(t, precise)
		}})
	}
	for _, taps := range []int{2, op.MaxTaps} {
		add(fmt.Sprintf("Conv/%d taps", taps), false, (*trial).checkpointBatches, func(t *trial) { t.output(t.conv(t.input(37), taps)) })
	}
	for _, s := range [][3]int{{2, 2, 128}, {6, 2, 16}, {2, 1, 64}, {3, 1, 20}, {2, 1, 256}} {
		add(fmt.Sprintf("DeltaNet/%d heads on %d of %d", s[0], s[1], s[2]), false, (*trial).briefBatches,
			func(t *trial) { t.deltaNetOfInputs(s[0], s[1], s[2]) })
	}
	for _, a := range []op.Activation{op.SiLU, op.Identity} {
		add(fmt.Sprint("Conv/biased/", a), false, (*trial).briefBatches, func(t *trial) {
			t.output(t.conv(t.input(300), 3))
			last[*op.Conv](t).Bias, last[*op.Conv](t).Activation = t.floats(300, 0, 1), a
		})
	}
	for _, s := range [][4]int{{2, 64, 1, 128}, {6, 20, 3, 7}, {3, 80, 1, op.MaxStateSize}} {
		add(fmt.Sprintf("Scan/%d heads of %d in %d groups of %d", s[0], s[1], s[2], s[3]), false, (*trial).briefBatches,
			func(t *trial) { t.scanOfInputs(s[0], s[1], s[2], s[3], 1) })
	}
	add("Scan/huge dt", false, (*trial).briefBatches, func(t *trial) { t.scanOfInputs(4, 32, 2, 16, 200) })
	add("DeltaNet/grouped", false, (*trial).briefBatches, func(t *trial) {
		t.deltaNetOfInputs(6, 2, 16)
		last[*op.DeltaNet](t).Grouped = true
	})
	add("DeltaNet/huge alpha", false, (*trial).briefBatches, func(t *trial) {
		t.output(t.deltaNet(t.input(8*32), t.scaledInput(4, 200), t.input(4), 2))
	})
	add("DeltaNet/epsilon", false, (*trial).briefBatches, func(t *trial) {
		t.output(t.deltaNet(t.scaledInput(8*32, 1e-4), t.input(4), t.input(4), 2))
	})
	return cases
}

// checkpointBatches leaves a state behind in its slot, and goes on from it: alone, twice
// in one batch, and with fewer rows than a Conv has taps.
func (t *trial) checkpointBatches() []*backend.Batch {
	s := t.sequences(3, 64)
	first := t.batch(s[0].prompt(9))
	resume := func(branch *sequence, rows int) backend.Span {
		branch.length = s[0].length
		span := branch.generate(rows)
		span.From = s[0].slot
		return span
	}
	return []*backend.Batch{
		first,
		t.batch(resume(s[1], 1)),
		t.batch(s[1].generate(1)),
		t.batch(resume(s[1], 2), resume(s[2], 20)),
		t.batch(s[2].generate(1), s[0].generate(1), s[1].generate(1)),
	}
}

// snapshotBatches goes back to each of a span's first rows, and on from its last.
func (t *trial) snapshotBatches() []*backend.Batch {
	s := t.sequences(1+backend.MaxSnapshots, 32)
	first, draft := t.batch(s[0].prompt(2)), s[0].generate(backend.MaxSnapshots+1)
	var resumed []backend.Span
	for i, branch := range s[1:] {
		draft.Snapshots, branch.length = append(draft.Snapshots, branch.slot), draft.Start+i+1
		resumed = append(resumed, branch.generate(1))
	}
	return []*backend.Batch{first, t.batch(draft), t.batch(append(resumed, s[0].generate(1))...)}
}
