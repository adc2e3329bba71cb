package convert

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"mkbundle/internal/gguf"
)

// rope is a config's description of its rotary position embedding.
type rope struct {
	Type            string  `json:"rope_type"`
	OldType         string  `json:"type"`
	Base            float64 `json:"rope_theta"`
	Fraction        float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	OriginalContext uint32  `json:"original_max_position_embeddings"`

	// Llama 3 leaves pairs alone that turn more than High times in the original
	// context, and slows those that turn less than Low times by Factor.
	Low  float64 `json:"low_freq_factor"`
	High float64 `json:"high_freq_factor"`

	// YaRN.
	BetaFast     float32 `json:"beta_fast"`
	BetaSlow     float32 `json:"beta_slow"`
	Truncate     *bool   `json:"truncate"`
	Magnitude    float64 `json:"attention_factor"`
	MScale       float64 `json:"mscale"`
	MScaleAllDim float64 `json:"mscale_all_dim"`
}

func (r *rope) complete(c *config) error {
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	r.Base = cmp.Or(r.Base, c.RopeBase, 10000)
	r.OriginalContext = cmp.Or(r.OriginalContext, c.Context)
	r.Low, r.High = cmp.Or(r.Low, 1), cmp.Or(r.High, 4)
	if cmp.Or(r.Fraction, c.RopeFraction, 1) != 1 {
		return errors.New("a partial_rotary_factor is not supported")
	}
	switch r.Type {
	case "default", "dynamic": // Dynamic scaling starts only past the trained length.
		return nil
	case "linear", "yarn", "llama3":
		if r.Factor <= 0 || r.Low < 0 || r.High < r.Low {
			return fmt.Errorf("the factors of the %s RoPE scaling are missing or out of range", r.Type)
		}
		return nil
	}
	return fmt.Errorf("the RoPE scaling %.40q is not supported; linear, yarn and llama3 are", r.Type)
}

func (r *rope) describe(metadata gguf.Metadata, prefix string) {
	metadata[prefix+"freq_base"] = float32(r.Base)
	if r.Type != "linear" && r.Type != "yarn" {
		return
	}
	prefix += "scaling."
	metadata[prefix+"type"], metadata[prefix+"factor"] = r.Type, float32(r.Factor)
	if r.Type == "linear" {
		return
	}
	metadata[prefix+"original_context_length"] = r.OriginalContext
	if r.BetaFast != 0 {
		metadata[prefix+"yarn_beta_fast"] = r.BetaFast
	}
	if r.BetaSlow != 0 {
		metadata[prefix+"yarn_beta_slow"] = r.BetaSlow
	}
	if r.Truncate != nil {
		metadata[prefix+"yarn_truncate"] = *r.Truncate
	}
	// GGUF's attn_factor multiplies YaRN's own magnitude; the config's replaces it.
	magnitude := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(r.Factor, 1)) }
	if r.Magnitude != 0 {
		metadata[prefix+"attn_factor"] = float32(r.Magnitude / magnitude(1))
	} else if r.MScale != 0 && r.MScaleAllDim != 0 {
		metadata[prefix+"attn_factor"] = float32(magnitude(r.MScale) / magnitude(r.MScaleAllDim) / magnitude(1))
	}
}

// divisors returns what Llama 3 divides each pair's frequency by.
func (r *rope) divisors(headWidth int) []float32 {
	divisors := make([]float32, headWidth/2)
	for pair := range divisors {
		frequency := math.Pow(r.Base, -2*float64(pair)/float64(headWidth))
		switch turns := float64(r.OriginalContext) * frequency / (2 * math.Pi); {
		case turns >= r.High:
			divisors[pair] = 1
		case turns <= r.Low:
			divisors[pair] = float32(r.Factor)
		default:
			blend := (turns - r.Low) / (r.High - r.Low)
			divisors[pair] = float32(1 / ((1-blend)/r.Factor + blend))
		}
	}
	return divisors
}
