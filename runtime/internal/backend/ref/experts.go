package ref

import (
	"cmp"
	"math"
	"slices"

	"mkbundle/runtime/internal/op"
)

// route maps one row's scores to y (f.Used, 2).
func route(y, scores []float32, f *op.Route) {
	p, ranks := probabilities(scores, f.Sigmoid), make([]float64, len(scores))
	for e := range ranks {
		ranks[e] = p[e] + optional(f.Bias, e, 0)
		if f.RanksByScore() {
			ranks[e] = float64(scores[e])
		}
	}
	if f.Groups > 0 {
		keepBestGroups(ranks, f)
	}
	chosen, divisor := bestFirst(ranks)[:f.Used], 1.0
	if f.Normalize {
		divisor = 1e-20
		for _, e := range chosen {
			divisor += p[e]
		}
	}
	for i, e := range chosen {
		y[2*i], y[2*i+1] = float32(e), float32(float64(f.Scale)*p[e]/divisor)
	}
}

func probabilities(scores []float32, bySigmoid bool) []float64 {
	p, highest, total := make([]float64, len(scores)), float64(slices.Max(scores)), 0.0
	for _, x := range scores {
		total += math.Exp(float64(x) - highest)
	}
	for e, x := range scores {
		p[e] = math.Exp(float64(x)-highest) / total
		if bySigmoid {
			p[e] = sigmoid(float64(x))
		}
	}
	return p
}

// keepBestGroups gives the experts of all other groups the lowest rank.
func keepBestGroups(ranks []float64, f *op.Route) {
	size, groupRanks := len(ranks)/f.Groups, make([]float64, f.Groups)
	for g := range groupRanks {
		members := slices.Sorted(slices.Values(row(ranks, g, size)))
		groupRanks[g] = members[size-1]
		if f.Sigmoid {
			groupRanks[g] += members[size-2]
		}
	}
	for _, g := range bestFirst(groupRanks)[f.UsedGroups:] {
		copy(row(ranks, g, size), slices.Repeat([]float64{math.Inf(-1)}, size))
	}
}

func bestFirst(ranks []float64) []int {
	order := make([]int, len(ranks))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(ranks[b], ranks[a]) })
	return order
}

// experts maps x (rows, width) and routes (rows, f.Used, 2) to y, shaped as x.
func experts(y, x, routes []float32, f *op.Experts) {
	width := f.Down.Rows
	for e := range f.Count {
		var choices []int
		var in []float32
		for i := range len(routes) / 2 {
			if routes[2*i] == float32(e) {
				choices, in = append(choices, i), append(in, row(x, i/f.Used, width)...)
			}
		}
		if choices == nil {
			continue
		}
		hidden := product(&f.Up, e, in)
		gate := hidden
		if f.Gate.Weights != nil {
			gate = product(&f.Gate, e, in)
		}
		glu(hidden, gate, hidden, f.Activation)
		for i, v := range product(&f.Down, e, hidden) {
			choice := choices[i/width]
			y[choice/f.Used*width+i%width] += routes[2*choice+1] * v
		}
	}
}
