package sample

import (
	"fmt"
	"strings"

	"mkbundle/internal/gguf"
)

// ModelDefaults returns Defaults, changed by the general.sampling keys in which
// a model's makers recommend settings.
func ModelDefaults(metadata gguf.Metadata) (Params, error) {
	p := Defaults()
	for key, setting := range map[string]*float32{
		"temp": &p.Temperature, "top_p": &p.TopP, "min_p": &p.MinP, "penalty_repeat": &p.RepeatPenalty,
		"xtc_probability": &p.XTCProbability, "xtc_threshold": &p.XTCThreshold,
		"mirostat_tau": &p.MirostatTau, "mirostat_eta": &p.MirostatEta,
	} {
		if value, ok := metadata.Float("general.sampling." + key); ok {
			*setting = float32(value)
		}
	}
	for key, setting := range map[string]*int{"top_k": &p.TopK, "penalty_last_n": &p.RepeatLastN, "mirostat": &p.Mirostat} {
		if value, ok := metadata.Int("general.sampling." + key); ok {
			*setting = value
		}
	}
	if names, _ := metadata.String("general.sampling.sequence"); names != "" {
		p.Order, _ = ParseOrder(strings.Split(names, ";"))
	}
	if err := p.Check(0); err != nil {
		return Defaults(), fmt.Errorf("in the model's general.sampling keys, %w", err)
	}
	return p, nil
}

// Suppressed returns the tokens that a model's file says must never be sampled.
func Suppressed(metadata gguf.Metadata) []int32 {
	tokens, _ := metadata.Ints("tokenizer.ggml.suppress_tokens")
	return tokens
}
