package sample

import (
	"math"
	"slices"
)

// Top-p gathers candidates into bands of logits below the best, and sorts only
// the band that its cut falls in. The last band has all that are further down.
const (
	bandsPerLogit = 16
	bands         = 32 * bandsPerLogit
	// fewCandidates are quicker to sort than to gather.
	fewCandidates = 128
)

// truncate applies top-p and min-p. Each keeps some of the likeliest tokens, so
// the cheap one can go first as long as top-p measures against the whole mass.
func (d *chain) truncate(candidates []Candidate, best, topP, minP float32) []Candidate {
	floor := float64(best) + math.Log(float64(minP))
	if topP >= 1 {
		return dropBelow(candidates, floor)
	}
	var masses [bands]float64
	total := 0.0
	for _, c := range candidates {
		mass := math.Exp(float64(c.Score - best))
		masses[band(c, best)] += mass
		total += mass
	}
	missing := total * float64(topP)
	candidates = dropBelow(candidates, floor)

	kept, border := candidates[:0], candidates
	if len(candidates) > fewCandidates {
		cut := 0
		for ; cut < bands-1 && masses[cut] < missing; cut++ {
			missing -= masses[cut]
		}
		kept, border = d.splitAt(cut, candidates, best)
	}
	slices.SortFunc(border, likelierFirst)
	for _, c := range border {
		kept = append(kept, c)
		if missing -= math.Exp(float64(c.Score - best)); missing <= 0 {
			break
		}
	}
	return kept
}

func band(c Candidate, best float32) int { return int(min((best-c.Score)*bandsPerLogit, bands-1)) }

// splitAt returns the candidates above a band, in their own memory, and those within it.
func (d *chain) splitAt(cut int, candidates []Candidate, best float32) (above, within []Candidate) {
	above, d.border = candidates[:0], d.border[:0]
	for _, c := range candidates {
		if b := band(c, best); b < cut {
			above = append(above, c)
		} else if b == cut {
			d.border = append(d.border, c)
		}
	}
	return above, d.border
}

func dropBelow(candidates []Candidate, floor float64) []Candidate {
	return slices.DeleteFunc(candidates, func(c Candidate) bool { return float64(c.Score) < floor })
}
