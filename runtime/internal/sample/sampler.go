package sample

import (
	"errors"
	"math"
	"slices"
	"sync"
)

// ErrAllBanned reports a request that leaves no token to choose.
var ErrAllBanned = errors.New("the logit bias bans every token; allow at least one")

// A Vocabulary gives tokens their meaning.
type Vocabulary interface {
	// Piece returns the bytes that the token adds to a reply, and Spelling what
	// it looks like even if it is a control token.
	Piece(token int32) string
	Spelling(token int32) string
	IsEndOfGeneration(token int32) bool
}

// A Sampler chooses the tokens of one reply.
type Sampler struct {
	// Vocabulary is needed by DRY and Infill only.
	Vocabulary Vocabulary
	feedback   feedback
}

// A chain is the samplers at work on one choice. Its memory, several times that of the
// logits, is pooled so that it does not grow with the number of replies.
type chain struct {
	*Params
	vocabulary  Vocabulary
	constraint  Constraint
	logits      []float32
	history     []int32
	temperature float64 // by which the candidates' scores are yet to be divided

	stages             Order
	candidates, border []Candidate
	scores             []float32
	weights            []float64
	repeats            []int32
	counts             []int32 // by token; all zero between stages
}

var chains = sync.Pool{New: func() any { return new(chain) }}

// Sample picks the token that follows history, and overwrites logits. The
// parameters have passed Check. A constraint may be nil; it acts before every
// sampler that drops tokens, and is not told of the choice.
//
// The choice depends only on the arguments and the earlier choices: its randomness
// comes from the seed and the length of the history, so a request draws the same
// numbers however it is batched or replayed.
func (s *Sampler) Sample(logits []float32, history []int32, p *Params, c Constraint) (int32, error) {
	chosen, _, err := s.SampleAmong(logits, history, p, c, 0)
	return chosen.Token, err
}

// SampleAmong is Sample that also returns the n likeliest tokens that the chain
// left. If n is positive, their scores and the choice's are log-probabilities among those left.
func (s *Sampler) SampleAmong(logits []float32, history []int32, p *Params, c Constraint, n int) (chosen Candidate, top []Candidate, err error) {
	d := chains.Get().(*chain)
	defer d.release()
	if err := s.weigh(d, logits, history, p, c); err != nil {
		return Candidate{}, nil, err
	}
	index := d.draw(uniform(p.Seed, len(history)))
	s.feedback.learn(d, index)
	if n <= 0 {
		return d.candidates[index], nil, nil
	}
	for i, p := range d.softmax() {
		d.candidates[i].Score = float32(math.Log(max(p, math.SmallestNonzeroFloat64)))
	}
	return d.candidates[index], slices.Clone(d.likeliest(n)), nil
}

func (d *chain) release() {
	d.Params, d.vocabulary, d.constraint, d.logits, d.history = nil, nil, nil, nil, nil
	chains.Put(d)
}

// weigh runs the chain, and leaves the candidates to draw from.
func (s *Sampler) weigh(d *chain, logits []float32, history []int32, p *Params, c Constraint) error {
	d.Params, d.vocabulary, d.constraint, d.logits, d.history, d.temperature = p, s.Vocabulary, c, logits, history, 1
	for _, bias := range p.Bias {
		adjust(&logits[bias.Token], 1, float64(bias.Add))
	}
	// The usual chain penalizes the logits in place, and makes candidates only of top-k's.
	d.stages = p.active(d.stages[:0])
	stages, keep := d.stages, 0
	for ; len(stages) > 0 && (stages[0] == Penalties || stages[0] == DRY); stages = stages[1:] {
		d.penalize(stages[0])
	}
	if p.isGreedy(stages) {
		keep, stages = 1, nil
	} else if len(stages) > 0 && stages[0] == TopK {
		keep, stages = p.TopK, stages[1:]
	}
	switch err := d.shortlist(keep); {
	case err != nil:
		return err
	case len(d.candidates) == 0 && c != nil:
		return errAllRefused
	case len(d.candidates) == 0:
		return ErrAllBanned
	}

	for ; len(stages) > 0; stages = stages[1:] {
		d.cool()
		if len(stages) > 1 && stages[0] == TopP && stages[1] == MinP {
			d.keepHead(p.TopP, p.MinP) // much quicker together
			stages = stages[1:]
		} else {
			d.apply(stages[0])
		}
	}
	s.feedback.narrow(d)
	return nil
}

// shortlist makes candidates of the k likeliest tokens that are allowed, or of
// all such tokens if k is not positive.
func (d *chain) shortlist(k int) (err error) {
	few := k > 0 && k < len(d.logits)
	if d.constraint != nil {
		if few {
			if found, err := d.likeliestAllowed(k); found || err != nil {
				return err
			}
		}
		d.constraint.Mask(d.logits)
	}
	if few {
		d.candidates, err = largest(d.candidates[:0], d.logits, k)
	} else {
		d.candidates, err = allowed(d.candidates[:0], d.logits)
	}
	return err
}

// draw returns the index of the candidate at the fraction u of their softmax.
func (d *chain) draw(u float64) int {
	best, total := float64(d.best().Score), 0.0
	d.weights = d.weights[:0]
	for _, c := range d.candidates {
		total += math.Exp((float64(c.Score) - best) / d.temperature)
		d.weights = append(d.weights, total)
	}
	for i, cumulative := range d.weights {
		if cumulative > u*total {
			return i
		}
	}
	return len(d.candidates) - 1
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
