package sample

import (
	"cmp"
	"math"
	"slices"
)

// apply runs a stage on the candidates, and leaves at least one.
func (d *chain) apply(stage Stage) {
	switch stage {
	case Penalties, DRY:
		for _, c := range d.candidates {
			d.logits[c.Token] = c.Score
		}
		d.penalize(stage)
		for i, c := range d.candidates {
			d.candidates[i].Score = max(d.logits[c.Token], -math.MaxFloat32)
		}
	case TopNSigma:
		d.keepWithinSigmas()
	case TopK:
		d.keepLikeliest(d.TopK)
	case Typical:
		d.keepTypical()
	case TopP:
		d.keepHead(d.TopP, 0)
	case MinP:
		d.keepHead(1, d.MinP)
	case XTC:
		d.excludeTopChoices()
	case Temperature:
		d.heat()
	case Infill:
		d.infill()
	}
}

func (d *chain) best() Candidate { return slices.MinFunc(d.candidates, likelierFirst) }

// softmax returns the candidates' probabilities, which are valid until the next call.
func (d *chain) softmax() []float64 {
	best, total := float64(d.best().Score), 0.0
	d.weights = d.weights[:0]
	for _, c := range d.candidates {
		weight := math.Exp((float64(c.Score) - best) / d.temperature)
		d.weights, total = append(d.weights, weight), total+weight
	}
	for i := range d.weights {
		d.weights[i] /= total
	}
	return d.weights
}

func entropy(probabilities []float64) (sum float64) {
	for _, p := range probabilities {
		if p > 0 {
			sum -= p * math.Log(p)
		}
	}
	return sum
}

// likeliest returns the k likeliest candidates in order, valid until the next call.
func (d *chain) likeliest(k int) []Candidate {
	d.scores = d.scores[:0]
	for _, c := range d.candidates {
		d.scores = append(d.scores, c.Score)
	}
	d.border, _ = largest(d.border[:0], d.scores, k) // candidates are finite
	for i, c := range d.border {
		d.border[i].Token = d.candidates[c.Token].Token
	}
	return d.border
}

func (d *chain) keepLikeliest(k int) {
	if k < len(d.candidates) {
		d.candidates = append(d.candidates[:0], d.likeliest(k)...)
	}
}

// keepHead applies top-p and min-p, down to MinKeep candidates.
func (d *chain) keepHead(topP, minP float32) {
	var fewest []Candidate
	if d.MinKeep > 1 {
		fewest = slices.Clone(d.likeliest(d.MinKeep))
	}
	d.candidates = d.truncate(d.candidates, d.best().Score, topP, minP)
	if len(d.candidates) < len(fewest) {
		d.candidates = append(d.candidates[:0], fewest...)
	}
}

func (d *chain) keepWithinSigmas() {
	if d.best().Score > LastResort/2 {
		d.candidates = dropBelow(d.candidates, LastResort/2) // or they would be all of the variance
	}
	count, mean, variance := float64(len(d.candidates)), 0.0, 0.0
	for _, c := range d.candidates {
		mean += float64(c.Score) / count
	}
	for _, c := range d.candidates {
		variance += (float64(c.Score) - mean) * (float64(c.Score) - mean) / count
	}
	d.candidates = dropBelow(d.candidates, float64(d.best().Score)-float64(d.TopNSigma)*math.Sqrt(variance))
}

// keepTypical keeps the tokens whose surprise is nearest to the entropy (Meister et al., 2022).
func (d *chain) keepTypical() {
	best, probabilities := float64(d.best().Score), d.softmax()
	logSum := best - math.Log(slices.Max(probabilities))
	typical := logSum - entropy(probabilities)
	slices.SortFunc(d.candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(math.Abs(float64(a.Score)-typical), math.Abs(float64(b.Score)-typical)), likelierFirst(a, b))
	})
	mass := 0.0
	for i, p := range d.softmax() {
		if mass += p; mass > float64(d.TypicalP) && i+1 >= d.MinKeep {
			d.candidates = d.candidates[:i+1]
			return
		}
	}
}

// excludeTopChoices sometimes drops all tokens above a probability but the least likely of them.
func (d *chain) excludeTopChoices() {
	if uniform(^d.Seed, len(d.history)) >= float64(d.XTCProbability) {
		return
	}
	above, last := 0, d.best()
	for i, p := range d.softmax() {
		if p >= float64(d.XTCThreshold) {
			above++
			if likelierFirst(d.candidates[i], last) > 0 {
				last = d.candidates[i]
			}
		}
	}
	if len(d.candidates)-(above-1) >= d.MinKeep {
		d.candidates = slices.DeleteFunc(d.candidates, func(c Candidate) bool { return likelierFirst(c, last) < 0 })
	}
}

// heat sets the temperature. A dynamic one rises with the entropy.
func (d *chain) heat() {
	temperature := float64(d.Temperature)
	if d.isDynamic() && len(d.candidates) > 1 {
		least, most := max(0, temperature-float64(d.DynamicRange)), temperature+float64(d.DynamicRange)
		evenness := entropy(d.softmax()) / math.Log(float64(len(d.candidates)))
		temperature = least + (most-least)*math.Pow(evenness, float64(d.DynamicExponent))
	}
	if temperature > 0 {
		d.temperature = temperature
	} else {
		d.candidates = append(d.candidates[:0], d.best())
	}
}

// cool moves the temperature into the scores, for a stage that comes after it.
func (d *chain) cool() {
	if d.temperature == 1 {
		return
	}
	for i, c := range d.candidates {
		d.candidates[i].Score = float32(max(-math.MaxFloat32, min(float64(c.Score)/d.temperature, math.MaxFloat32)))
	}
	d.temperature = 1
}
