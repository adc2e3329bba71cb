package sample

import "fmt"

// A Constraint narrows the tokens that may come next, as a grammar does. It
// belongs to one reply, and one goroutine at a time calls it.
type Constraint interface {
	// Allows reports whether the token may come next. A token that ends the
	// reply is allowed only where the text may end.
	Allows(token int32) bool
	// Mask sets the logit of every token that is not allowed to negative infinity.
	Mask(logits []float32)
	// Accept moves past an allowed token that does not end the reply.
	Accept(token int32) error
}

var errAllRefused = fmt.Errorf("%w that the grammar accepts", ErrAllBanned)

// likeliestAllowed looks for the k likeliest allowed tokens among a few more
// than k, which spares a mask over the vocabulary. It reports whether it found them.
//
// Drawing first and masking on refusal would be cheaper still, but top-k and
// top-p would then cut the distribution in a different place.
func (d *chain) likeliestAllowed(k int) (found bool, err error) {
	if d.candidates, err = largest(d.candidates[:0], d.logits, max(8, 4*k)); err != nil {
		return false, err
	}
	kept := d.candidates[:0]
	for _, candidate := range d.candidates {
		if !d.constraint.Allows(candidate.Token) {
			continue
		}
		if kept = append(kept, candidate); len(kept) == k {
			d.candidates = kept
			return true, nil
		}
	}
	return false, nil
}
