package testmodel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/quant"
)

// Llama8B has the shapes and types of Llama 3.1 8B in Q4_K_M: 4.6 GiB.
func Llama8B() Options {
	return Options{
		Layers: 32, Width: 4096, Heads: 32, KVHeads: 8, FeedForward: 14336, Vocab: 128256, Context: 131072,
		TypeOf: Q4KM, RopeBase: 500000, RopeFrequencies: true,
	}
}

// RealShapes returns models for benchmarks, by name. Those with experts have only
// a few of the published model's layers, so that they take about 2 GB.
func RealShapes() map[string]Options {
	return map[string]Options{
		"llama-8b": Llama8B(),
		"qwen3-1.7b": {
			Architecture: "qwen3", Layers: 28, Width: 2048, Heads: 16, KVHeads: 8, FeedForward: 6144,
			Vocab: 151936, Context: 40960, RopeBase: 1e6, TypeOf: tiedQ4KM, TiedOutput: true,
		},
		"qwen3-30b-a3b": {
			Architecture: "qwen3moe", Layers: 4, Width: 2048, Heads: 32, KVHeads: 4, HeadWidth: 128, FeedForward: 768,
			Experts: 128, UsedExperts: 8, Vocab: 151936, Context: 40960, RopeBase: 1e6, TypeOf: Q4KM,
		},
		"qwen3.5-2b": {
			Architecture: "qwen35", Layers: 24, Width: 2048, Heads: 8, KVHeads: 2, HeadWidth: 256, FeedForward: 6144,
			Head: true, Period: 4, Keys: keys{"ssm.time_step_rank": 16, "ssm.group_count": 16, "ssm.state_size": 128},
			Vocab: 248320, Context: 262144, RopeBase: 1e7, TypeOf: tiedQ4KM, TiedOutput: true,
		},
		"lfm2-1.2b": {
			Architecture: "lfm2", Layers: 16, Width: 2048, Heads: 32, KVHeads: 8, FeedForward: 8192,
			Period: 3, Vocab: 65536, Context: 128000, RopeBase: 1e6, TypeOf: tiedQ4KM, TiedOutput: true,
		},
		"granite-4.0-h-1b": {
			Architecture: "granitehybrid", Layers: 40, Width: 1536, Heads: 12, KVHeads: 4, FeedForward: 4096,
			Period: 10, Keys: keys{"ssm.state_size": 128}, Vocab: 100352, Context: 131072, TypeOf: tiedQ4KM, TiedOutput: true,
		},
		"glm-4.7-flash": {
			Architecture: "deepseek2", Layers: 5, Width: 2048, Heads: 20, HeadWidth: 512, FeedForward: 10240, Experts: 64, UsedExperts: 4,
			Keys: keys{
				"attention.q_lora_rank": 768, "rope.dimension_count": 64, "attention.key_length": 576,
				"attention.key_length_mla": 256, "attention.value_length_mla": 256, "expert_feed_forward_length": 1536,
			},
			Vocab: 154880, Context: 202752, RopeBase: 1e6, TypeOf: Q4KM,
		},
		"gpt-oss-20b": {
			Architecture: "gpt-oss", Layers: 2, Width: 2880, Heads: 64, KVHeads: 8, HeadWidth: 64, FeedForward: 2880,
			Experts: 32, UsedExperts: 4, Window: 128, Vocab: 201088, Context: 131072,
			RopeBase: 150000, RopeScaling: "yarn", RopeFactor: 32, TypeOf: expertsInMXFP4,
		},
	}
}

// RealShape returns one of RealShapes. A type's name, unless empty, is for every
// matrix, and layers, unless zero, replace the shape's.
func RealShape(name, typeName string, layers int) (Options, error) {
	shapes := RealShapes()
	o, known := shapes[name]
	if !known {
		return o, fmt.Errorf("there is no shape %q among %v", name, slices.Sorted(maps.Keys(shapes)))
	}
	if layers < 0 {
		return o, fmt.Errorf("a model cannot have %d layers", layers)
	}
	o.Layers = cmp.Or(layers, o.Layers)
	if typeName == "" {
		return o, nil
	}
	for _, t := range quant.Types() {
		if strings.EqualFold(t.String(), typeName) {
			o.Type, o.TypeOf = t, nil
			return o, nil
		}
	}
	return o, fmt.Errorf("there is no type %q among %v", typeName, quant.Types())
}

// tiedQ4KM gives the table of tokens the type of the output matrix, which it also is.
func tiedQ4KM(name string, layer, layers int) quant.Type {
	return Q4KM(strings.Replace(name, "token_embd", "output", 1), layer, layers)
}

func expertsInMXFP4(name string, _, _ int) quant.Type {
	if strings.Contains(name, "_exps") {
		return quant.MXFP4
	}
	return quant.Q8_0
}
