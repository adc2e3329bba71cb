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
func (s *Sampler) truncate(candidates []Candidate, best float32, p *Params) []Candidate {
	floor := float64(best) + math.Log(float64(p.MinP))
	if p.TopP >= 1 {
		return dropBelow(candidates, floor)
	}
	var masses [bands]float64
	total := 0.0
	for _, c := range candidates {
		mass := math.Exp(float64(c.Score - best))
		masses[band(c, best)] += mass
		total += mass
	}
	missing := total * float64(p.TopP)
	candidates = dropBelow(candidates, floor)

	kept, border := candidates[:0], candidates
	if len(candidates) > fewCandidates {
		cut := 0
		for ; cut < bands-1 && masses[cut] < missing; cut++ {
			missing -= masses[cut]
		}
		kept, border = s.splitAt(cut, candidates, best)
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
func (s *Sampler) splitAt(cut int, candidates []Candidate, best float32) (above, within []Candidate) {
	above, s.border = candidates[:0], s.border[:0]
	for _, c := range candidates {
		if b := band(c, best); b < cut {
			above = append(above, c)
		} else if b == cut {
			s.border = append(s.border, c)
		}
	}
	return above, s.border
}

func dropBelow(candidates []Candidate, floor float64) []Candidate {
	return slices.DeleteFunc(candidates, func(c Candidate) bool { return float64(c.Score) < floor })
}
