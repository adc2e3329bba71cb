package sample

import "math"

// feedback is what the samplers that steer by their earlier choices remember of a reply.
type feedback struct {
	// drift is how far Mirostat's bound on surprise, in bits, has moved from twice its target.
	drift float64
	// excess is adaptive-p's moving average of how far the chosen tokens' probabilities were above its target.
	excess float64
}

// narrow applies Mirostat (Basu et al., 2020) or adaptive-p, which end a chain.
func (f *feedback) narrow(d *chain) {
	bound := 2*float64(d.MirostatTau) + f.drift
	switch {
	case d.Mirostat == 1:
		d.keepLikeliest(d.zipfRank(bound))
	case d.Mirostat == 2:
		best, kept := d.best(), d.candidates[:0]
		for i, p := range d.softmax() {
			if c := d.candidates[i]; c == best || -math.Log2(p) <= bound {
				kept = append(kept, c)
			}
		}
		d.candidates = kept
	case d.isAdaptive():
		d.favour(max(0, min(float64(d.AdaptiveTarget)-f.excess, 1)))
	}
}

// learn takes the index of the candidate that was chosen.
func (f *feedback) learn(d *chain, chosen int) {
	switch {
	case d.Mirostat != 0:
		f.drift -= float64(d.MirostatEta) * (-math.Log2(d.softmax()[chosen]) - float64(d.MirostatTau))
	case d.isAdaptive():
		f.excess += float64(1-d.AdaptiveDecay) * (float64(d.scores[chosen]-d.AdaptiveTarget) - f.excess)
	}
}

// zipfRank fits Zipf's law to the likeliest tokens, and returns how many tokens keep the surprise within a bound.
func (d *chain) zipfRank(bound float64) int {
	const fitted = 100
	top := d.likeliest(fitted)
	products, squares := 0.0, 0.0
	for i := 1; i < len(top); i++ {
		step := math.Log(float64(i+1) / float64(i))
		products += step * (float64(top[i-1].Score) - float64(top[i].Score)) / d.temperature
		squares += step * step
	}
	exponent, size := products/squares, float64(len(d.logits))
	rank := math.Pow((exponent-1)*math.Exp2(bound)/(1-math.Pow(size, 1-exponent)), 1/exponent)
	if rank >= 1 { // and not NaN
		return int(min(rank, size))
	}
	return 1
}

// favour rescores the candidates by how near their probabilities are to a target, and leaves those in scores.
func (d *chain) favour(target float64) {
	const width, sharpness = 0.3, 10
	d.scores = d.scores[:0]
	for i, p := range d.softmax() {
		distance := math.Abs(p-target) / width
		d.scores = append(d.scores, float32(p))
		d.candidates[i].Score = float32(-sharpness * distance * distance / (1 + distance))
	}
	d.temperature = 1
}
