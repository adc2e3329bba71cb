package engine

import (
	"cmp"
	"slices"
	"time"

	"mkbundle/runtime/internal/backend"
)

const (
	// replyPause is about the longest that others' prompts keep a reply waiting
	// for its next token, unless that leaves them under leastPromptRows a batch,
	// where a batch spends most of its time on reading the weights.
	replyPause      = 250 * time.Millisecond
	leastPromptRows = 20

	// A row's share of a one-row batch is about firstSlope on a CPU, and far less
	// on a GPU. Below maxSlope very likely guesses are still tried, and so timed.
	firstSlope         = 0.3
	minSlope, maxSlope = 0.01, 0.9
)

// A pace is what batches have been seen to cost on this machine.
type pace struct {
	promptRow time.Duration // in a batch of many rows, or zero
	oneRow    time.Duration // a batch of one, or zero

	// slope is what each further row of replies adds to the time of one. It is the
	// median of estimates from pairs of consecutive batches, which see the same
	// depth of context and much the same load from other programs.
	slope     float64
	estimates [16]estimate
	oldest    int
	previous  timedBatch
}

// An estimate weighs as much as its two batches differ in rows, since noise swamps a small difference.
type estimate struct {
	slope  float64
	weight int
}

type timedBatch struct {
	rows, spans int
	elapsed     time.Duration
}

func newPace() pace {
	p := pace{slope: firstSlope}
	for i := range p.estimates {
		p.estimates[i] = estimate{firstSlope, 2}
	}
	return p
}

// rowsBesideReplies caps the other rows of a batch that someone's next token is waiting for.
func (p *pace) rowsBesideReplies() int {
	if p.promptRow == 0 {
		return leastPromptRows
	}
	return max(leastPromptRows, int(replyPause/p.promptRow))
}

// cost returns the time for a batch of replies, in units of a one-row batch.
func (p *pace) cost(rows float64) float64 { return 1 + p.slope*(rows-1) }

func (p *pace) observe(b *backend.Batch, elapsed time.Duration) {
	now := timedBatch{len(b.Tokens), len(b.Spans), elapsed}
	if now.rows >= leastPromptRows {
		p.promptRow = elapsed / time.Duration(now.rows)
	}
	if b.Outputs() < now.rows || elapsed <= 0 {
		p.previous = timedBatch{}
		return
	}
	if now.spans == p.previous.spans && now.rows != p.previous.rows {
		p.estimates[p.oldest] = compare(p.previous, now)
		p.oldest = (p.oldest + 1) % len(p.estimates)
		p.slope = p.median()
	}
	p.previous, p.oneRow = now, time.Duration(float64(elapsed)/p.cost(float64(now.rows)))
}

func (p *pace) median() float64 {
	sorted, total := p.estimates, 0
	slices.SortFunc(sorted[:], func(a, b estimate) int { return cmp.Compare(a.slope, b.slope) })
	for _, e := range sorted {
		total += e.weight
	}
	i := 0
	for below := sorted[0].weight; 2*below < total; below += sorted[i].weight {
		i++
	}
	return sorted[i].slope
}

// compare solves for the slope at which cost gives the ratio of two batches' times.
func compare(a, b timedBatch) estimate {
	if a.rows > b.rows {
		a, b = b, a
	}
	ratio := float64(b.elapsed) / float64(a.elapsed)
	spread := float64(b.rows-1) - ratio*float64(a.rows-1)
	if spread <= 0 {
		return estimate{maxSlope, b.rows - a.rows}
	}
	return estimate{min(max((ratio-1)/spread, minSlope), maxSlope), b.rows - a.rows}
}
