package sample

import (
	"math"
	"slices"
	"strings"
)

// penalize lowers the logits of tokens that would repeat the history.
func (d *chain) penalize(stage Stage) {
	if len(d.counts) < len(d.logits) {
		d.counts = make([]int32, len(d.logits))
	}
	if stage == DRY {
		d.penalizeSequences(lastN(d.history, d.DRYLastN))
	} else {
		d.penalizeTokens(lastN(d.history, d.RepeatLastN))
	}
}

func lastN(history []int32, n int) []int32 {
	if n < 0 {
		return history
	}
	return history[max(0, len(history)-n):]
}

func (d *chain) penalizeTokens(recent []int32) {
	for _, token := range recent {
		d.counts[token]++
	}
	for _, token := range recent {
		count := d.counts[token]
		if count == 0 {
			continue
		}
		d.counts[token] = 0
		// Dividing a negative logit would make the token likelier.
		scale := float64(d.RepeatPenalty)
		if d.logits[token] > 0 {
			scale = 1 / scale
		}
		adjust(&d.logits[token], scale, -float64(count)*float64(d.FrequencyPenalty)-float64(d.PresencePenalty))
	}
}

// maxRepeat is the longest repetition that DRY tells apart. At the usual base,
// the penalty is beyond a float32 long before.
const maxRepeat = 1024

// penalizeSequences is DRY: a token that would extend a repetition of the last
// tokens loses exponentially in the repetition's length.
func (d *chain) penalizeSequences(recent []int32) {
	if len(recent) <= d.DRYAllowedLength {
		return
	}
	repeats := d.repeatLengths(recent)
	limit := d.sinceBreaker(recent, min(int(slices.Max(repeats)), maxRepeat))
	// counts has, for each token, one more than the longest repetition that it would extend.
	for back := 1; back < len(recent); back++ {
		if length := min(int(repeats[back]), limit); length >= d.DRYAllowedLength {
			next := recent[len(recent)-back]
			d.counts[next] = max(d.counts[next], int32(length)+1)
		}
	}
	for _, token := range recent {
		length := int(d.counts[token]) - 1
		if length < 0 {
			continue
		}
		d.counts[token] = 0
		if !d.hasBreaker(d.vocabulary.Spelling(token)) {
			growth := min(math.Pow(float64(d.DRYBase), float64(length-d.DRYAllowedLength)), math.MaxFloat32)
			adjust(&d.logits[token], 1, -min(float64(d.DRYMultiplier)*growth, math.MaxFloat32/2))
		}
	}
}

// repeatLengths returns, for each distance back, how many tokens that end there
// equal the last ones. It is the Z algorithm on the reversed tokens.
func (d *chain) repeatLengths(tokens []int32) []int32 {
	last := len(tokens) - 1
	d.repeats = append(d.repeats[:0], 0)
	start, end := 0, 0 // of the match that reaches furthest back
	for back := 1; back <= last; back++ {
		length := 0
		if back < end {
			length = min(int(d.repeats[back-start]), end-back)
		}
		for back+length <= last && tokens[last-length] == tokens[last-back-length] {
			length++
		}
		if back+length > end {
			start, end = back, back+length
		}
		d.repeats = append(d.repeats, int32(length))
	}
	return d.repeats
}

// sinceBreaker counts the last tokens, up to most, that follow the last breaker.
// A breaker may span tokens.
func (d *chain) sinceBreaker(tokens []int32, most int) int {
	var text strings.Builder
	tokens = lastN(tokens, most+maxBreakerBytes)
	for _, token := range tokens {
		text.WriteString(d.vocabulary.Spelling(token))
	}
	after := text.Len() // bytes that follow the last breaker
	for _, breaker := range d.DRYBreakers {
		if i := strings.LastIndex(text.String(), breaker); i >= 0 && breaker != "" {
			after = min(after, text.Len()-i-len(breaker))
		}
	}
	for count := range most {
		if after -= len(d.vocabulary.Spelling(tokens[len(tokens)-1-count])); after < 0 {
			return count
		}
	}
	return most
}

func (d *chain) hasBreaker(text string) bool {
	return slices.ContainsFunc(d.DRYBreakers, func(breaker string) bool { return breaker != "" && strings.Contains(text, breaker) })
}

// adjust never overflows upwards, so that an infinite logit is always the model's.
func adjust(logit *float32, scale, add float64) {
	if finite(*logit) {
		*logit = min(float32(float64(*logit)*scale+add), math.MaxFloat32)
	}
}
