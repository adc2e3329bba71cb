package convert

import (
	"cmp"
	"math"
	"slices"
	"strings"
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

	LongFactors  []float32 `json:"long_factor"`          // Phi
	ShortFactors []float32 `json:"short_factor"`         // Phi
	Temperature  float32   `json:"llama_4_scaling_beta"` // Ministral
	Sections     []int32   `json:"mrope_section"`        // Qwen

	// Gemma nests one description for each kind of layer.
	Global *rope `json:"full_attention"`
	Local  *rope `json:"sliding_attention"`
}

func (r *rope) complete(c *config) {
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	if r.Type == "dynamic" { // That scaling starts only past the trained length.
		r.Type = "default"
	}
	r.Base = cmp.Or(r.Base, c.RopeBase, 10000)
	r.Fraction = cmp.Or(r.Fraction, c.RopeFraction, 1)
	r.OriginalContext = cmp.Or(r.OriginalContext, c.OriginalContext, c.Context)
	r.Low, r.High = cmp.Or(r.Low, 1), cmp.Or(r.High, 4)
}

// wholeRope describes a RoPE that turns whole heads, and may have one of the given scalings.
func (b *builder) wholeRope(scalings ...string) {
	b.require(b.Rope.Fraction == 1, "a partial_rotary_factor is not supported in %s", b.family.name)
	b.describeRope(scalings...)
}

// partialRope describes a RoPE that may turn only the start of each head, and returns how much.
func (b *builder) partialRope(scalings ...string) uint32 {
	width := uint32(float64(b.HeadWidth) * min(max(b.Rope.Fraction, 0), 1))
	b.require(width > 0 && width%2 == 0 && b.Rope.Fraction <= 1, "the partial_rotary_factor %g leaves no whole pairs to rotate", b.Rope.Fraction)
	b.set("rope.dimension_count", width)
	b.describeRope(scalings...)
	return width
}

// proportionalRope turns only the faster pairs of a head. A huge divisor stands for the others.
func (b *builder) proportionalRope(headWidth uint32) {
	b.describeRope("proportional")
	b.require(cmp.Or(b.Rope.Factor, 1) == 1, "a factor is not supported in proportional RoPE")
	divisors := slices.Repeat([]float32{1e30}, int(min(headWidth, maxHeadWidth)/2))
	for pair := range divisors {
		if float64(2*pair+2) <= float64(headWidth)*b.Rope.Fraction {
			divisors[pair] = 1
		}
	}
	b.computed("rope_freqs.weight", divisors)
}

func (b *builder) describeRope(scalings ...string) {
	r := b.Rope
	scalings = append(scalings, "default")
	b.require(slices.Contains(scalings, r.Type), "the RoPE scaling %.40q is not supported; %s takes %s", r.Type, b.family.name, strings.Join(scalings, ", "))
	if r.Type == "linear" || r.Type == "yarn" || r.Type == "llama3" {
		b.require(r.Factor > 0 && r.Low >= 0 && r.High >= r.Low, "the factors of the %s RoPE scaling are missing or out of range", r.Type)
	}
	b.set("rope.freq_base", float32(r.Base))
	if r.Type == "linear" || r.Type == "yarn" {
		b.set("rope.scaling.type", r.Type)
		b.set("rope.scaling.factor", float32(r.Factor))
	}
	if r.Type == "yarn" {
		r.describeYaRN(func(key string, value any) { b.set("rope.scaling."+key, value) })
	}
}

func (r *rope) describeYaRN(set func(key string, value any)) {
	set("original_context_length", r.OriginalContext)
	if r.BetaFast != 0 {
		set("yarn_beta_fast", r.BetaFast)
	}
	if r.BetaSlow != 0 {
		set("yarn_beta_slow", r.BetaSlow)
	}
	if r.Truncate != nil {
		set("yarn_truncate", *r.Truncate)
	}
	// GGUF's attn_factor multiplies YaRN's own magnitude; the config's replaces it.
	magnitude := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(r.Factor, 1)) }
	if r.Magnitude != 0 {
		set("attn_factor", float32(r.Magnitude/magnitude(1)))
	} else if r.MScale != 0 && r.MScaleAllDim != 0 {
		set("attn_factor", float32(magnitude(r.MScale)/magnitude(r.MScaleAllDim)/magnitude(1)))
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
