package engine

import "math"

const (
	// A drafter is first taken to be right this often. While it is not asked, the
	// estimate drifts back, so that it gets another try about once in driftTokens.
	hopedAcceptance, driftTokens = 0.8, 256
	// Each estimate follows about this many of the latest outcomes.
	acceptanceMemory, classMemory, rareMemory = 24, 16, 32
	// A class's chance learns faster at first, when its start counts as only this many, since
	// checking a wrong guess is dear. The acceptance does not: once low, it learns little more.
	priorOutcomes     = 3
	confidenceClasses = 5
)

// A record is how well the drafter has guessed one reply. Every guess is
// compared with the token that comes, whether or not a batch checked it.
type record struct {
	acceptance share
	// chances are the acceptance by class of the drafter's own confidence.
	chances [confidenceClasses]share
	// rare is the share of the reply's tokens that are not among the common ones.
	rare share
	// open[next:] are the latest guesses that are still to be compared.
	open []proposal
	next int
}

type proposal struct {
	token int32
	class int
}

func newRecord() record {
	r := record{acceptance: share{hopedAcceptance, acceptanceMemory}, rare: share{outcomes: rareMemory}}
	for class := range r.chances {
		r.chances[class].value = (float64(class) + 0.5) / confidenceClasses
	}
	return r
}

// propose notes the likeliest token as the guess after step others, and returns it with its chance.
func (r *record) propose(step int, logits []float32) (token int32, chance float64) {
	for i, logit := range logits {
		if logit > logits[token] {
			token = int32(i)
		}
	}
	// Tokens further behind than this add too little to be worth an exponential.
	const negligible = 8
	total := 0.0
	for _, logit := range logits {
		if behind := logits[token] - logit; behind < negligible {
			total += math.Exp(-float64(behind))
		}
	}
	class := 0
	if total >= 1 { // and no NaN
		class = min(int(confidenceClasses/total), confidenceClasses-1)
	}
	r.open, r.next = append(r.open[:step], proposal{token, class}), 0
	return token, r.chances[class].value
}

// learn takes the reply's next token, and the number of common ones.
func (r *record) learn(token int32, common int) {
	r.rare.follow(int(token) >= common, rareMemory)
	if r.next == len(r.open) {
		r.acceptance.value += max(hopedAcceptance-r.acceptance.value, 0) / driftTokens
		return
	}
	p := r.open[r.next]
	r.acceptance.follow(p.token == token, acceptanceMemory)
	r.chances[p.class].follow(p.token == token, classMemory)
	if r.next++; p.token != token {
		r.next = len(r.open)
	}
}

// A share is the estimate of a chance.
type share struct{ value, outcomes float64 }

// follow moves it towards an outcome.
func (s *share) follow(happened bool, memory float64) {
	s.outcomes++
	memory = min(memory, priorOutcomes+s.outcomes)
	s.value -= s.value / memory
	if happened {
		s.value += 1 / memory
	}
}
