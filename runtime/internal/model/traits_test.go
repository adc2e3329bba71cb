package model_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/op"
)

// noticed is how far the loss of a trait must move some result.
const noticed = 0.1

// A golden proves a trait only if it fails without it.
func TestGoldensNoticeEveryTrait(t *testing.T) {
	device := newCPU(t)
	eachGolden(t, func(t *testing.T, g *golden) {
		f := g.file()
		if g.load(t, f).Program.Layers > 8 {
			return // The long Gemmas have one trait of their own, which TestGoldensNoticeTheirKeys tries.
		}
		for _, name := range slices.Sorted(maps.Keys(traitsOf(g.load(t, f).Program))) {
			m := g.load(t, f)
			for _, remove := range traitsOf(m.Program)[name] {
				remove()
			}
			if distance := g.distance(g.answer(t, m, device, cached), "transformers"); distance < noticed {
				t.Errorf("without %s, the results move by only %.3f", name, distance)
			}
		}
	})
}

var layerPrefix = regexp.MustCompile(`^blk\.\d+\.`)

// traitsOf returns, by name, the steps that take a trait out of every layer.
func traitsOf(p *op.Program) map[string][]func() {
	traits := make(map[string][]func())
	for _, o := range p.Ops {
		name := layerPrefix.ReplaceAllString(o.Name, "")
		add := func(has bool, trait string, remove func()) {
			if key := fmt.Sprintf("the %s of %s", trait, name); has {
				traits[key] = append(traits[key], remove)
			}
		}
		rowTraits(o, add)
		sequenceTraits(o.Func, add)
	}
	return traits
}

func another(a *op.Activation) func() {
	return func() { *a = map[op.Activation]op.Activation{op.SiLU: op.GELU}[*a] }
}

func rowTraits(o op.Op, add func(bool, string, func())) {
	switch f := o.Func.(type) {
	case *op.Norm:
		low, high := slices.Min(f.Gain), slices.Max(f.Gain)
		add(low != high, "gains", func() { f.Gain = slices.Repeat([]float32{(low + high) / 2}, len(f.Gain)) })
		add(f.Center, "centering", func() { f.Center = false })
		add(f.Bias != nil, "bias", func() { f.Bias = nil })
	case *op.MatMul:
		// Without RoPE, a bias on keys adds the same to all of a query's scores.
		add(f.Bias != nil && !strings.HasSuffix(o.Name, "attn_k"), "bias", func() { f.Bias = nil })
	case *op.Scale:
		add(true, "factor", func() { f.Factors = []float32{1} })
	case *op.Activate:
		add(f.Cap != 0, "cap", func() { f.Cap = 1000 })
		add(f.Cap == 0, "activation", another(&f.Activation))
	case *op.GLU:
		add(true, "activation", another(&f.Activation))
	case *op.Embed:
		add(f.By == op.ByPosition, "positions", func() { f.By = op.ByRow })
	case *op.XIELU:
		add(true, "slope", func() { f.Slope = 0 })
		add(true, "square", func() { f.Positive = 0 })
		add(true, "exponential", func() { f.Negative = f.Slope })
	case *op.Route:
		add(f.Sigmoid, "sigmoid", func() { f.Sigmoid = false })
		add(f.Sigmoid, "normalization", func() { f.Normalize = false })
		add(!f.Normalize, "lack of normalization", func() { f.Normalize = true })
		add(f.Bias != nil, "bias", func() { f.Bias = nil })
		add(f.Scale != 1, "scale", func() { f.Scale = 1 })
		add(f.Groups != 0, "groups", func() { f.Groups = 0 })
	case *op.Experts:
		add(true, "activation", another(&f.Activation))
		for name, bank := range map[string]*op.Bank{"gate": &f.Gate, "up": &f.Up, "down": &f.Down} {
			add(bank.Bias != nil, name+" bias", func() { bank.Bias = nil })
			add(bank.Scales != nil, name+" scales", func() { bank.Scales = nil })
		}
	}
}

func sequenceTraits(f op.Func, add func(bool, string, func())) {
	switch f := f.(type) {
	case *op.Rope:
		pairing := f.Halves
		add(true, "pairing", func() { f.Halves = !pairing })
		add(f.Scale != 1, "scale", func() { f.Scale = 1 })
		add(f.Growth != 0, "growth", func() { f.Growth = 0 })
	case *op.Attention:
		window, scale := f.Window, f.Scale
		add(scale != 0, "scale", func() { f.Scale = scale * 0.7 })
		add(f.DistanceBias != nil, "bias by distance", func() { f.DistanceBias = nil })
		add(f.Cap != 0, "cap", func() { f.Cap = 0 })
		add(window > 0, "last position in the window", func() { f.Window = window - 1 })
		add(f.Sinks != nil, "sinks", func() { f.Sinks = nil })
		add(f.Bidirectional, "view ahead", func() { f.Bidirectional = false })
	case *op.Conv:
		add(true, "oldest tap", func() { clear(f.Weights[:len(f.Weights)/f.Taps]) })
		add(f.Bias != nil, "bias", func() { f.Bias = nil })
		add(true, "activation", another(&f.Activation))
	case *op.Scan:
		add(true, "decay", func() { clear(f.Decay) })
		add(true, "step's bias", func() { clear(f.StepBias) })
		add(true, "skip", func() { clear(f.Skip) })
	case *op.DeltaNet:
		add(true, "decay", func() { clear(f.Decay) })
		add(true, "decay's bias", func() { clear(f.DecayBias) })
		grouped := f.Grouped
		add(true, "order of heads", func() { f.Grouped = !grouped })
	}
}

// These traits are folded into numbers before any op is recorded.
func TestGoldensNoticeTheirKeys(t *testing.T) {
	device := newCPU(t)
	for _, c := range []struct {
		golden, key string
		value       any
	}{
		{"qwen2", "rope.scaling.type", "linear"},
		{"mistral3", "rope.scaling.yarn_log_multiplier", 0},
		{"mistral3", "rope.scaling.yarn_beta_fast", 0},
		{"mistral3", "rope.scaling.yarn_beta_slow", 0},
		{"gpt-oss", "rope.scaling.yarn_truncate", true},
		{"gpt-oss-truncated", "rope.scaling.yarn_truncate", false},
		{"gpt-oss", "attention.sliding_window_pattern", []bool{false, true}},
		{"phi3-long", "rope.scaling.original_context_length", 256},
		{"phi3-short", "rope.scaling.original_context_length", 255},
		{"phi3-window", "attention.sliding_window", 0},
		{"gemma3", "rope.freq_base_swa", 2000},
		{"gemma3", "rope.scaling.factor", 1},
		{"gemma3", "attention.sliding_window_pattern", 5},
		{"gemma3-27b", "attention.scale", 0.1768},
		{"gemma2-27b", "attention.scale", 0.1768},
		{"smollm3", "attention.rope_pattern", 6},
		{"granitehybrid", "rope.scaling.finetuned", true},
		{"deepseek3", "rope.scaling.yarn_log_multiplier", 0},
		{"lfm3", "rope.freq_base_swa", 500},
		{"gemma4", "rope.freq_base_swa", 500},
		{"qwen35", "rope.dimension_count", 32},
	} {
		g := readGolden(c.golden)
		f := g.file()
		setKey(c.key, c.value)(f)
		if distance := g.distance(g.answer(t, g.load(t, f), device, cached), "transformers"); distance < noticed {
			t.Errorf("%s with %s = %v moves by only %.3f", c.golden, c.key, c.value, distance)
		}
	}
}
