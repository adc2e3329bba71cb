// Package sample turns a row of logits into the next token, with llama.cpp's
// samplers in llama.cpp's order: bias, penalties, top-k, top-p, min-p, temperature.
package sample

import (
	"fmt"
	"math"
)

// RandomSeed asks for a fresh seed for every request.
const RandomSeed = -1

// Params are one request's settings. The zero value is invalid: start from Defaults.
type Params struct {
	Temperature float32 // zero or less always takes the likeliest token
	TopK        int     // zero or less keeps every token
	TopP        float32 // one keeps every token
	MinP        float32 // zero keeps every token

	// The penalties look at the last RepeatLastN tokens, the prompt's included,
	// or at all of them for -1.
	RepeatLastN      int
	RepeatPenalty    float32 // one is off
	PresencePenalty  float32
	FrequencyPenalty float32

	Seed int64
	Bias []Bias
}

// A Bias is added to a token's logit. Negative infinity bans the token.
type Bias struct {
	Token int32
	Add   float32
}

// Ban returns the bias that keeps a token from ever being sampled.
func Ban(token int32) Bias { return Bias{Token: token, Add: negativeInfinity} }

// Defaults returns llama.cpp's defaults.
func Defaults() Params {
	return Params{Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, RepeatLastN: 64, RepeatPenalty: 1, Seed: RandomSeed}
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
	} {
		if !setting.inRange || !finite(setting.value) {
			return fmt.Errorf("%s is %v; it must be %s", setting.name, setting.value, setting.want)
		}
	}
	if p.RepeatLastN < -1 {
		return fmt.Errorf("repeat-last-n is %d; it must be a number of tokens, or -1 for all of them", p.RepeatLastN)
	}
	for _, bias := range p.Bias {
		if bias.Token < 0 || int(bias.Token) >= vocabulary {
			return fmt.Errorf("the logit bias names token %d, but the model's tokens are 0 to %d", bias.Token, vocabulary-1)
		}
		if !finite(bias.Add) && bias.Add != negativeInfinity {
			return fmt.Errorf("the logit bias of token %d is %v; it must be a finite number or -inf", bias.Token, bias.Add)
		}
	}
	return nil
}

var negativeInfinity = float32(math.Inf(-1))

func finite(x float32) bool { return x >= -math.MaxFloat32 && x <= math.MaxFloat32 }
