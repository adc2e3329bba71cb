package model

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// maxSize bounds every count in the metadata, so that products of two cannot overflow.
const maxSize = 1 << 30

// required is the fallback of a key that has none.
const required = 0

// key spells out a key of the architecture, "llama.block_count", and notes that it is honoured.
func (b *builder) key(name string) string {
	b.asked[name] = true
	return b.model.Architecture + "." + name
}

func (b *builder) states(name string) bool { return b.file.Metadata.Has(b.key(name)) }

// integer reads a key's one integer, or the layer's among one for each layer.
func (s scope) integer(key string) (n int, ok bool) {
	if all, _ := s.b.file.Metadata.Ints(key); len(all) == s.b.blocks+s.b.skipped && len(all) > 0 {
		return int(all[min(max(s.layer, 0), len(all)-1)]), true
	}
	return s.b.file.Metadata.Int(key)
}

// size reads a positive integer. After a failure it returns 1, which is safe to divide by.
func (s scope) size(name string, fallback int) int {
	key, metadata := s.b.key(name), s.b.file.Metadata
	n, ok := s.integer(key)
	switch {
	case ok && n > 0 && n <= maxSize:
		return n
	case metadata.Has(key):
		s.b.fail("the metadata key %s is not an integer from 1 to %d", key, maxSize)
	case fallback == required:
		s.b.fail("the metadata key %s is missing", key)
	default:
		return fallback
	}
	return 1
}

// count reads an integer that may be zero or absent.
func (s scope) count(name string) int {
	if n, ok := s.integer(s.b.key(name)); ok && n == 0 || !s.b.states(name) {
		return 0
	}
	return s.size(name, required)
}

// signed reads a number of any sign, or the layer's among one for each layer.
func (s scope) signed(key string) float64 {
	x, ok := s.b.file.Metadata.Float(key)
	if all, _ := s.b.file.Metadata[key].([]float32); s.layer < len(all) {
		x, ok = float64(all[s.layer]), true
	}
	if finite := math.Abs(x) <= math.MaxFloat32; !ok || !finite {
		s.b.fail("the metadata key %s has no number for layer %d", key, s.layer)
	}
	return x
}

// number reads a positive number. GGUF writers store zero to mean the default.
func (b *builder) number(name string, fallback float64) float64 {
	if x := b.optionalNumber(name); x != 0 {
		return x
	}
	if fallback == required {
		b.fail("the metadata key %s is missing or zero", b.key(name))
		return 1
	}
	return fallback
}

// optionalNumber reads a number that may be zero or absent.
func (b *builder) optionalNumber(name string) float64 {
	x, ok := b.file.Metadata.Float(b.key(name))
	if ok && x >= 0 && x <= math.MaxFloat32 || !b.states(name) {
		return x
	}
	b.fail("the metadata key %s is not a positive number", b.key(name))
	return 0
}

func (b *builder) flag(name string, fallback bool) bool {
	on, ok := b.file.Metadata.Bool(b.key(name))
	if !b.states(name) {
		return fallback
	}
	if !ok {
		b.fail("the metadata key %s is not true or false", b.key(name))
	}
	return on
}

// isListed reads the layer's entry in a list of flags. Where the file has no
// list, it holds for all but the last of every period layers; the key itself may give the period.
func (s scope) isListed(name string, period int) bool {
	flags, ok := s.b.file.Metadata[s.b.key(name)].([]bool)
	if numbers, isList := s.b.file.Metadata.Ints(s.b.key(name)); isList {
		for _, n := range numbers {
			flags = append(flags, n != 0)
		}
	} else if !ok {
		return (s.layer+1)%s.size(name, period) != 0
	}
	if len(flags) < s.b.blocks {
		s.b.fail("the metadata key %s has %d entries for %d layers", s.b.key(name), len(flags), s.b.blocks)
		return false
	}
	return flags[s.layer]
}

// features lists keys that change a model's answers, with the value besides zero that turns each off.
var features = []struct {
	key, name string
	off       float64
}{
	{"attention.clamp_kqv", "clamping of queries, keys and values", 0},
	{"attention.max_alibi_bias", "ALiBi", 0},
	{"attention.rope_pattern", "RoPE in only some layers", 0},
	{"attention.shared_kv_layers", "sharing of caches", 0},
	{"attention.temperature_scale", "scaling of queries by position", 0},
	{"attn_logit_softcapping", "a soft cap on attention scores", 0},
	{"classifier.activation", "another activation in the classifier", 0},
	{"classifier.pooling_type", "pooling before the classifier", 0},
	{"classifier_free_guidance", "classifier-free guidance", 0},
	{"embedding_scale", "a scale on embeddings", 1},
	{"expert_count", "a mixture of experts", 0},
	{"expert_gating_func", "routing by other than softmax", 1},
	{"expert_group_count", "routing in groups", 1},
	{"expert_weights_scale", "a scale on experts", 1},
	{"logit_scale", "a scale on logits", 1},
	{"residual_scale", "a scale on residual branches", 1},
	{"rope.scaling.alpha", "NTK scaling", 0},
	{"rope.scaling.yarn_ext_factor", "YaRN's extrapolation factor", 1},
	{"swiglu_clamp", "a clamp in feed-forward blocks", 0},
	{"swiglu_clamp_exp", "a clamp in experts", 0},
}

// refuseFeatures fails the build if a key turns on something that the architecture has not asked about.
func (b *builder) refuseFeatures() {
	for _, f := range features {
		if b.asked[f.key] || !b.states(f.key) {
			continue
		}
		key := b.key(f.key)
		x, isNumber := b.file.Metadata.Float(key)
		if off := isNumber && (x == 0 || x == f.off) || b.file.Metadata[key] == false; !off {
			b.fail("%s (%s) is not supported in the %s architecture", f.name, key, b.model.Architecture)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(b.file.Metadata)) {
		if strings.Contains(key, "hadamard") {
			b.fail("the weights need a Hadamard rotation (%.80q), which is not supported; use another quantization of the model", key)
		}
	}
	if b.flag("attention.causal", !b.model.Bidirectional) == b.model.Bidirectional {
		b.fail("%s is not supported with the value %t", b.key("attention.causal"), b.model.Bidirectional)
	}
}
