package cpu

import (
	"slices"
	"time"

	"mkbundle/internal/host"
)

// manyThreads can fill the memory's bandwidth with half of their number, and then only wait for each other.
const manyThreads = 12

// fit suits the device to a machine. Prefill is bound by arithmetic and takes every thread.
// Unless the user has chosen their number, decoding may do better without the slow cores, or with fewer.
func (d *device) fit(t host.Topology, automatic bool) {
	d.widths = []int{d.threads}
	switch {
	case t.Nodes != nil && d.threads > t.NodeCores:
		d.nodes = t.Nodes // Fewer workers would leave their nodes' shares of the weights.
	case !automatic:
	case t.FastCores > 0 && t.FastCores < d.threads:
		d.widths = append(d.widths, t.FastCores)
	case d.threads >= manyThreads:
		d.widths = append(d.widths, d.threads*3/4, d.threads/2)
	}
}

// The widths take turns for trialSteps single tokens, and again after every trialPeriod.
const trialSteps, trialPeriod = 24, 2048

// A widthTrial finds on how many threads single tokens are fastest. The choice never changes a result.
type widthTrial struct {
	steps int
	// fastest has each width's best time in this trial, since other programs can only slow a step down.
	fastest []time.Duration
	// chosen is the index of the width for the next token.
	chosen int
}

func (w *widthTrial) observe(elapsed time.Duration, widths int) {
	if w.steps == 0 {
		w.fastest = w.fastest[:0]
	}
	if w.steps < trialSteps {
		if w.chosen == len(w.fastest) {
			w.fastest = append(w.fastest, elapsed)
		}
		w.fastest[w.chosen] = min(w.fastest[w.chosen], elapsed)
	}
	// Two steps in a row have a width, since the first may have to wake its workers.
	if w.steps = (w.steps + 1) % trialPeriod; w.steps < trialSteps {
		w.chosen = w.steps / 2 % widths
	} else if w.steps == trialSteps {
		w.chosen = slices.Index(w.fastest, slices.Min(w.fastest))
	}
}
