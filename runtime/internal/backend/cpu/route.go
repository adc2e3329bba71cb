package cpu

import (
	"math"
	"slices"

	"mkbundle/runtime/internal/op"
)

// A candidate is an expert or a group.
type candidate struct {
	index int
	rank  float32
}

// offer keeps the best candidates in order, by insertion. Even among NaNs it fills the list to its capacity.
func offer(best []candidate, c candidate) []candidate {
	if len(best) < cap(best) {
		best = append(best, c)
	} else if c.rank > best[len(best)-1].rank {
		best[len(best)-1] = c
	} else {
		return best
	}
	for i := len(best) - 1; i > 0 && c.rank > best[i-1].rank; i-- {
		best[i], best[i-1] = best[i-1], c
	}
	return best
}

// A router has one row's scores.
type router struct {
	*op.Route
	scores []float32
	// highest and total are a softmax's. The total is left at 1 where it would cancel.
	highest, total float32
}

func route(y, scores []float32, f *op.Route) {
	r := router{f, scores, slices.Max(scores), 1}
	if !f.Sigmoid && (!f.Normalize || !f.RanksByScore()) {
		total := float32(0)
		for expert := range scores {
			total += r.probability(expert)
		}
		r.total = total
	}
	var room [op.MaxUsedExperts]candidate
	best, allowed, size := room[:0:f.Used], r.bestGroups(), len(scores)/max(f.Groups, 1)
	for first := 0; first < len(scores); first, allowed = first+size, allowed>>1 {
		for expert := first; allowed&1 != 0 && expert < first+size; expert++ {
			best = offer(best, candidate{expert, r.rank(expert)})
		}
	}

	sum := float32(1e-20)
	for i, c := range best {
		y[2*i], y[2*i+1] = float32(c.index), r.probability(c.index)
		sum += y[2*i+1]
	}
	if !f.Normalize {
		sum = 1
	}
	for i := range best {
		y[2*i+1] = y[2*i+1] / sum * f.Scale
	}
}

func (r *router) probability(expert int) float32 {
	if r.Sigmoid {
		return float32(1 / (1 + math.Exp(-float64(r.scores[expert]))))
	}
	return float32(math.Exp(float64(r.scores[expert]-r.highest))) / r.total
}

func (r *router) rank(expert int) float32 {
	switch {
	case r.RanksByScore():
		return r.scores[expert]
	case r.Bias == nil:
		return r.probability(expert)
	}
	return r.probability(expert) + r.Bias[expert]
}

// bestGroups returns a bit for each group that may be chosen from. Without groups, all experts are the first.
func (r *router) bestGroups() (allowed uint32) {
	if r.Groups == 0 {
		return 1
	}
	var room [op.MaxExpertGroups]candidate
	best, size := room[:0:r.UsedGroups], len(r.scores)/r.Groups
	for group := range r.Groups {
		two := make([]candidate, 0, 2)
		for expert := group * size; expert < (group+1)*size; expert++ {
			two = offer(two, candidate{expert, r.rank(expert)})
		}
		if r.Sigmoid {
			two[0].rank += two[1].rank
		}
		best = offer(best, candidate{group, two[0].rank})
	}
	for _, c := range best {
		allowed |= 1 << c.index
	}
	return allowed
}
