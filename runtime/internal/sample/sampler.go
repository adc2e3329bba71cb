package sample

import (
	"errors"
	"math"
	"slices"
)

// ErrAllBanned reports a request that leaves no token to choose.
var ErrAllBanned = errors.New("the logit bias bans every token; allow at least one")

// A Sampler holds the scratch memory for sampling, and no state of any request,
// so one serves them all. The zero value is ready, for one goroutine at a time.
type Sampler struct {
	candidates []Candidate
	border     []Candidate
	weights    []float64
	counts     []int32 // by token; all zero between calls
}

// Sample picks the token that follows history, and overwrites logits. The
// parameters have passed Check. A constraint may be nil; it acts before top-k,
// and is not told of the choice.
//
// The choice depends only on the arguments: its randomness comes from the seed
// and the length of the history, so a request draws the same numbers however it
// is batched or replayed.
func (s *Sampler) Sample(logits []float32, history []int32, p *Params, c Constraint) (int32, error) {
	for _, bias := range p.Bias {
		adjust(&logits[bias.Token], 1, float64(bias.Add))
	}
	s.penalize(logits, history, p)

	keep := p.TopK
	if p.Temperature <= 0 {
		keep = 1
	}
	switch err := s.shortlist(logits, keep, c); {
	case err != nil:
		return 0, err
	case len(s.candidates) == 0 && c != nil:
		return 0, errAllRefused
	case len(s.candidates) == 0:
		return 0, ErrAllBanned
	}
	best := slices.MinFunc(s.candidates, likelierFirst)
	if p.Temperature <= 0 {
		return best.Token, nil
	}
	kept := s.truncate(s.candidates, best.Score, p)
	return s.draw(kept, best.Score, p.Temperature, uniform(p.Seed, len(history))), nil
}

// shortlist makes candidates of the k likeliest tokens that are allowed, or of
// all such tokens if k is not positive.
func (s *Sampler) shortlist(logits []float32, k int, c Constraint) (err error) {
	few := k > 0 && k < len(logits)
	if c != nil {
		if few {
			if found, err := s.likeliestAllowed(logits, k, c); found || err != nil {
				return err
			}
		}
		c.Mask(logits)
	}
	if few {
		s.candidates, err = largest(s.candidates[:0], logits, k)
	} else {
		s.candidates, err = allowed(s.candidates[:0], logits)
	}
	return err
}

func (s *Sampler) penalize(logits []float32, history []int32, p *Params) {
	if p.RepeatPenalty == 1 && p.PresencePenalty == 0 && p.FrequencyPenalty == 0 {
		return
	}
	if p.RepeatLastN >= 0 {
		history = history[max(0, len(history)-p.RepeatLastN):]
	}
	if len(s.counts) < len(logits) {
		s.counts = make([]int32, len(logits))
	}
	for _, token := range history {
		s.counts[token]++
	}
	for _, token := range history {
		count := s.counts[token]
		if count == 0 {
			continue
		}
		s.counts[token] = 0
		// Dividing a negative logit would make the token likelier.
		scale := float64(p.RepeatPenalty)
		if logits[token] > 0 {
			scale = 1 / scale
		}
		adjust(&logits[token], scale, -float64(count)*float64(p.FrequencyPenalty)-float64(p.PresencePenalty))
	}
}

// adjust never overflows upwards, so that an infinite logit is always the model's.
func adjust(logit *float32, scale, add float64) {
	if finite(*logit) {
		*logit = min(float32(float64(*logit)*scale+add), math.MaxFloat32)
	}
}

// draw picks the candidate at the fraction u of their softmax.
func (s *Sampler) draw(candidates []Candidate, best, temperature float32, u float64) int32 {
	s.weights = s.weights[:0]
	total := 0.0
	for _, c := range candidates {
		total += math.Exp((float64(c.Score) - float64(best)) / float64(temperature))
		s.weights = append(s.weights, total)
	}
	for i, cumulative := range s.weights {
		if cumulative > u*total {
			return candidates[i].Token
		}
	}
	return candidates[len(candidates)-1].Token
}

// uniform returns the number in [0, 1) for a position under a seed: that output
// of a SplitMix64 generator, whose state is scrambled so that near seeds differ.
func uniform(seed int64, position int) float64 {
	const step = 0x9e3779b97f4a7c15
	return float64(scramble(scramble(uint64(seed))+step*uint64(position+1))>>11) / (1 << 53)
}

func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
