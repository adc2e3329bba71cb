package sample

import (
	"slices"
	"strings"
)

const (
	// confident is the probability below which the infill sampler would sooner end than guess.
	confident = 0.2
	// maxMerged bounds the candidates whose texts are compared in pairs.
	maxMerged = 256
)

// infill is llama.cpp's sampler for completing code: it ends the reply early,
// and otherwise keeps only tokens that the model is confident of.
func (d *chain) infill() {
	slices.SortFunc(d.candidates, likelierFirst)
	isText := func(c Candidate) bool { return !d.vocabulary.IsEndOfGeneration(c.Token) }
	probabilities, ending := d.softmax(), 0.0
	for i, c := range d.candidates {
		if !isText(c) {
			ending += probabilities[i]
		}
	}
	if 3*ending*float64(len(d.candidates)) > 1-ending {
		d.candidates = slices.DeleteFunc(d.candidates, isText)
		return
	}

	d.mergePrefixes(probabilities[:min(len(probabilities), maxMerged)])
	texts, mass := 0, 0.0
	for i, c := range d.candidates {
		if !isText(c) {
			mass += probabilities[i]
		} else if probabilities[i] >= confident {
			texts, mass = texts+1, mass+probabilities[i]
		}
	}
	if texts == 0 {
		d.candidates = append(d.candidates[:0], d.ending())
		return
	}
	floor, kept := max(confident, mass/float64(texts+1)), d.candidates[:0]
	for i, c := range d.candidates {
		if probabilities[i] >= floor || !isText(c) {
			kept = append(kept, c)
		}
	}
	d.candidates = kept
}

// mergePrefixes gives the likelier of two tokens the probability of both, if one begins the other.
func (d *chain) mergePrefixes(probabilities []float64) {
	for i := range probabilities {
		prefix := d.vocabulary.Piece(d.candidates[i].Token)
		for j := 0; j < len(probabilities) && probabilities[i] > 0 && prefix != ""; j++ {
			if i == j || !strings.HasPrefix(d.vocabulary.Piece(d.candidates[j].Token), prefix) {
				continue
			}
			into, from := i, j
			if probabilities[j] > probabilities[i] {
				into, from = j, i
			}
			probabilities[into] += probabilities[from]
			probabilities[from] = 0
		}
	}
}

// ending returns a token that ends the reply, or the best candidate if a bias or the constraint wants it to go on.
func (d *chain) ending() Candidate {
	for token := range int32(len(d.logits)) {
		if d.vocabulary.IsEndOfGeneration(token) && d.logits[token] > LastResort/2 && (d.constraint == nil || d.constraint.Allows(token)) {
			return Candidate{Token: token}
		}
	}
	return d.best()
}
