// Package sample turns a row of logits into the next token, with llama.cpp's
// chain of samplers: a bias, then the stages of an Order, then a draw.
package sample

import (
	"fmt"
	"math"
)

// RandomSeed asks for a fresh seed for every request.
const RandomSeed = -1

// The limits on DRY's sequence breakers, as in llama.cpp.
const maxBreakers, maxBreakerBytes = 64, 40

// Params are one request's settings. The zero value is invalid: start from Defaults.
type Params struct {
	Temperature float32 // zero or less always takes the likeliest token
	TopK        int     // zero or less keeps every token
	TopP        float32 // one keeps every token
	MinP        float32 // zero keeps every token
	TypicalP    float32 // zero or one keeps every token
	TopNSigma   float32 // zero or less keeps every token
	MinKeep     int     // tokens that top-p, min-p, typical and XTC leave at least

	XTCProbability, XTCThreshold float32
	// The temperature moves by up to DynamicRange either way, with the entropy.
	DynamicRange, DynamicExponent float32

	// The penalties look at the last RepeatLastN tokens, the prompt's included,
	// or at all of them for -1.
	RepeatLastN      int
	RepeatPenalty    float32 // one is off
	PresencePenalty  float32
	FrequencyPenalty float32

	// DRY looks at the last DRYLastN tokens, or at all of them for -1. No repetition spans a breaker.
	DRYMultiplier, DRYBase     float32 // a multiplier of zero is off
	DRYAllowedLength, DRYLastN int
	DRYBreakers                []string

	Mirostat                 int // its version, or zero for none
	MirostatTau, MirostatEta float32
	// Adaptive-p runs if the Order has it and the target is not negative.
	AdaptiveTarget, AdaptiveDecay float32

	Order Order
	Seed  int64
	Bias  []Bias
}

// A Bias is added to a token's logit. Negative infinity bans the token.
type Bias struct {
	Token int32
	Add   float32
}

// LastResort is the bias of a token that is sampled only if no other is allowed.
const LastResort = -1e30

// Ban returns the bias that keeps a token from ever being sampled.
func Ban(token int32) Bias { return Bias{Token: token, Add: negativeInfinity} }

// Defaults returns llama.cpp's defaults.
func Defaults() Params {
	return Params{
		Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, TypicalP: 1, TopNSigma: -1, XTCThreshold: 0.1, DynamicExponent: 1,
		RepeatLastN: 64, RepeatPenalty: 1,
		DRYBase: 1.75, DRYAllowedLength: 2, DRYLastN: 64, DRYBreakers: []string{"\n", ":", `"`, "*"},
		MirostatTau: 5, MirostatEta: 0.1, AdaptiveTarget: -1, AdaptiveDecay: 0.9, Seed: RandomSeed,
	}
}

// Seeded reports whether the request names its seed. llama.cpp's clients also
// write RandomSeed as an unsigned 32-bit number.
func (p *Params) Seeded() bool { return p.Seed != RandomSeed && p.Seed != math.MaxUint32 }

// ForChoice returns the settings for one of several replies to a prompt. The
// first keeps the seed, and the others get seeds of their own that follow from it.
func (p Params) ForChoice(index int) Params {
	if p.Seeded() && index > 0 {
		// The high bit keeps it apart from both spellings of RandomSeed.
		p.Seed = int64(scramble(scramble(uint64(p.Seed))+uint64(index))>>2 | 1<<62)
	}
	return p
}

// Check reports the first setting that is out of range, for a vocabulary of that size.
func (p *Params) Check(vocabulary int) error {
	const anyNumber, fraction = "a finite number", "between 0 and 1"
	for _, setting := range []struct {
		name    string
		value   float32
		inRange bool
		want    string
	}{
		{"temperature", p.Temperature, true, anyNumber},
		{"top-p", p.TopP, p.TopP >= 0 && p.TopP <= 1, fraction},
		{"min-p", p.MinP, p.MinP >= 0 && p.MinP <= 1, fraction},
		{"the repeat penalty", p.RepeatPenalty, p.RepeatPenalty > 0, "a finite number above 0 (1 turns it off)"},
		{"the presence penalty", p.PresencePenalty, true, anyNumber},
		{"the frequency penalty", p.FrequencyPenalty, true, anyNumber},
		{"typical-p", p.TypicalP, p.TypicalP >= 0 && p.TypicalP <= 1, fraction},
		{"top-n-sigma", p.TopNSigma, true, anyNumber},
		{"the XTC probability", p.XTCProbability, p.XTCProbability >= 0 && p.XTCProbability <= 1, fraction},
		{"the XTC threshold", p.XTCThreshold, p.XTCThreshold >= 0 && p.XTCThreshold <= 1, fraction},
		{"the dynamic temperature's range", p.DynamicRange, true, anyNumber},
		{"the dynamic temperature's exponent", p.DynamicExponent, p.DynamicExponent >= 0, "a finite number, 0 or more"},
		{"the DRY multiplier", p.DRYMultiplier, true, anyNumber},
		{"the DRY base", p.DRYBase, true, anyNumber},
		{"mirostat", float32(p.Mirostat), p.Mirostat >= 0 && p.Mirostat <= 2, "0, 1 or 2"},
		{"Mirostat's tau", p.MirostatTau, true, anyNumber},
		{"Mirostat's eta", p.MirostatEta, true, anyNumber},
		{"the adaptive target", p.AdaptiveTarget, p.AdaptiveTarget <= 1, "at most 1 (a negative one turns it off)"},
		{"the adaptive decay", p.AdaptiveDecay, p.AdaptiveDecay >= 0 && p.AdaptiveDecay < 1, "at least 0 and below 1"},
	} {
		if !setting.inRange || !finite(setting.value) {
			return fmt.Errorf("%s is %v; it must be %s", setting.name, setting.value, setting.want)
		}
	}
	if p.RepeatLastN < -1 {
		return fmt.Errorf("repeat-last-n is %d; it must be a number of tokens, or -1 for all of them", p.RepeatLastN)
	}
	if len(p.DRYBreakers) > maxBreakers {
		return fmt.Errorf("there are %d DRY sequence breakers; the limit is %d", len(p.DRYBreakers), maxBreakers)
	}
	for _, breaker := range p.DRYBreakers {
		if len(breaker) > maxBreakerBytes {
			return fmt.Errorf("a DRY sequence breaker has %d bytes; the limit is %d", len(breaker), maxBreakerBytes)
		}
	}
	for _, bias := range p.Bias {
		if bias.Token < 0 || int(bias.Token) >= vocabulary {
			return fmt.Errorf("the logit bias names token %d, but the model's tokens are 0 to %d", bias.Token, vocabulary-1)
		}
		if !finite(bias.Add) && bias.Add != negativeInfinity {
			return fmt.Errorf("the logit bias of token %d is %v; it must be a finite number or -inf", bias.Token, bias.Add)
		}
	}
	return p.Order.check()
}

var negativeInfinity = float32(math.Inf(-1))

func finite(x float32) bool { return x >= -math.MaxFloat32 && x <= math.MaxFloat32 }
