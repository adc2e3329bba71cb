package sample

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// ErrNotFinite reports logits that no token can honestly be drawn from.
var ErrNotFinite = errors.New("the model's output is NaN or infinite; its weights may be damaged, so fetch or convert it again")

// A Candidate is a token with its logit or log-probability.
type Candidate struct {
	Token int32
	Score float32
}

// likelierFirst orders by falling score, and equal scores by token.
func likelierFirst(a, b Candidate) int {
	return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Token, b.Token))
}

// allowed appends every token that is not banned.
func allowed(candidates []Candidate, logits []float32) ([]Candidate, error) {
	for token, logit := range logits {
		if finite(logit) {
			candidates = append(candidates, Candidate{int32(token), logit})
		} else if logit != negativeInfinity {
			return candidates, ErrNotFinite
		}
	}
	return candidates, nil
}

// largest fills the empty slice with the k likeliest tokens that are not banned,
// in order. Nearly every logit costs one comparison, with the k-th best so far.
func largest(heap []Candidate, logits []float32, k int) ([]Candidate, error) {
	floor := negativeInfinity
	for token := nextAbove(logits, 0, floor); token < len(logits); token = nextAbove(logits, token+1, floor) {
		c := Candidate{int32(token), logits[token]}
		if !finite(c.Score) {
			return heap, ErrNotFinite
		}
		if len(heap) == k {
			heap[0] = c
			sink(heap, 0)
		} else {
			if heap = append(heap, c); len(heap) < k {
				continue
			}
			for i := k/2 - 1; i >= 0; i-- {
				sink(heap, i)
			}
		}
		floor = heap[0].Score
	}
	slices.SortFunc(heap, likelierFirst)
	return heap, nil
}

// nextAbove returns the first index from start whose logit is above the floor or
// is NaN, or else the length.
func nextAbove(logits []float32, start int, floor float32) int {
	rest := logits[start:]
	for len(rest) >= 4 && rest[0] <= floor && rest[1] <= floor && rest[2] <= floor && rest[3] <= floor {
		rest = rest[4:]
	}
	for len(rest) > 0 && rest[0] <= floor {
		rest = rest[1:]
	}
	return len(logits) - len(rest)
}

// sink restores a heap that has the least likely candidate on top.
func sink(heap []Candidate, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && likelierFirst(heap[child+1], heap[child]) > 0 {
			child++
		}
		if likelierFirst(heap[child], heap[i]) <= 0 {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

// LogSumExp returns what to subtract from a logit to get its log-probability.
// It is NaN if any logit is.
func LogSumExp(logits []float32) float64 {
	best := float64(slices.Max(logits))
	sum := 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit) - best)
	}
	return best + math.Log(sum)
}

// Top returns the n > 0 likeliest tokens with their log-probabilities, in order,
// and the logits' LogSumExp.
func Top(logits []float32, n int) (top []Candidate, logSum float64, err error) {
	n = min(n, len(logits))
	if top, err = largest(make([]Candidate, 0, n), logits, n); err != nil {
		return nil, 0, err
	}
	logSum = LogSumExp(logits)
	for i := range top {
		top[i].Score = float32(float64(top[i].Score) - logSum)
	}
	return top, logSum, nil
}
