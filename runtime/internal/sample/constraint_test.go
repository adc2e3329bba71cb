package sample

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

// A sieve allows the multiples of a number, or nothing for zero.
type sieve struct {
	step  int32
	masks int
}

func (s *sieve) Allows(token int32) bool { return s.step > 0 && token%s.step == 0 }
func (*sieve) Accept(int32) error        { return nil }

func (s *sieve) Mask(logits []float32) {
	s.masks++
	for token := range logits {
		if !s.Allows(int32(token)) {
			logits[token] = negativeInfinity
		}
	}
}

func TestAConstraintActsLikeAMaskBeforeAllSamplers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	logits := make([]float32, 1000)
	var s Sampler
	for _, step := range []int32{1, 2, 4, 50} {
		masks := 0
		for seed := range int64(120) {
			for i := range logits {
				logits[i] = float32(random.NormFloat64())
			}
			p := Defaults()
			p.Seed, p.TopK, p.RepeatPenalty = seed, []int{0, 1, 5, 40}[seed%4], 1.5
			masked, c := slices.Clone(logits), &sieve{step: step}
			(&sieve{step: step}).Mask(masked)
			want, _ := s.Sample(masked, []int32{0, 4}, &p, nil)
			if got, err := s.Sample(logits, []int32{0, 4}, &p, c); got != want || err != nil {
				t.Fatalf("multiples of %d with %+v: got %d, %v; want %d", step, p, got, err, want)
			}
			masks += c.masks
		}
		if step == 1 && masks != 30 {
			t.Errorf("masked %d times though all is allowed; only the 30 without top-k need it", masks)
		}
	}
	p := Defaults()
	if _, err := s.Sample(logits, nil, &p, &sieve{}); !errors.Is(err, ErrAllBanned) {
		t.Errorf("got %v, want ErrAllBanned", err)
	}
}

func TestChoicesGetSeedsOfTheirOwn(t *testing.T) {
	p := Defaults()
	if choice := p.ForChoice(1); choice.Seeded() {
		t.Error("a random seed became a fixed one")
	}
	seeds := map[int64]bool{}
	for p.Seed = range 10 {
		for index := range 10 {
			seeds[p.ForChoice(index).Seed] = true
		}
	}
	if len(seeds) != 100 || p.ForChoice(0).Seed != p.Seed {
		t.Errorf("got %d seeds for 100 choices, and %d for the first of seed %d", len(seeds), p.ForChoice(0).Seed, p.Seed)
	}
}
