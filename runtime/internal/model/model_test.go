package model_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
)

func TestRefusalsNameTheirCause(t *testing.T) {
	general := func(key string, value any) change { return func(f *gguf.File) { f.Metadata[key] = value } }
	for _, c := range []struct {
		golden, cause string
		change        change
	}{
		{"llama", `"mamba" is not supported; these are: `, general("general.architecture", "mamba")},
		{"qwen3", "Hadamard rotation", general("prism.hadamard.version", uint32(1))},
		{"qwen3", "blk.1.attn_k_norm.weight is missing", removeTensor("blk.1.attn_k_norm.weight")},
		{"qwen3", `"blk.0.attn_sinks.weight" is no part of the qwen3`, addTensor("blk.0.attn_sinks.weight", 4)},
		{"qwen3", `"blk.2.attn_norm.weight" is no part`, addTensor("blk.2.attn_norm.weight", 64)},
		{"qwen3", "blk.0.ffn_gate.weight has the shape [64 96]", setKey("feed_forward_length", 64)},
		{"qwen3", "blk.0.ffn_up.scale is zero", addTensor("blk.0.ffn_up.scale", 1)},
		{"qwen3", "qwen3.attention.causal", setKey("attention.causal", false)},
		{"qwen3", "without its classifier", setKey("pooling_type", 4)},
		{"qwen3", "only draft (nextn) layers", setKey("nextn_predict_layers", 2)},
		{"qwen3", "the limit is 576", setKey("attention.key_length", 1024)},
		{"qwen2", `scaling "dynamic" is not supported`, setKey("rope.scaling.type", "dynamic")},
		{"qwen2", "a mixture of experts", setKey("expert_count", 8)},
		{"llama", "ALiBi", setKey("attention.max_alibi_bias", 8.0)},
		{"llama", "scaling of queries", setKey("attention.temperature_scale", 0.1)},
		{"llama", "cannot share 3 key heads", setKey("attention.head_count_kv", 3)},
		{"gemma3", "soft cap on attention", setKey("attn_logit_softcapping", 50.0)},
		{"gemma4", "has 2 entries for 6 layers", setKey("attention.sliding_window_pattern", []bool{true, false})},
		{"gemma4", "no earlier layer of its kind", setKey("attention.shared_kv_layers", 5)},
		{"qwen3moe", "other than softmax or sigmoid", setKey("expert_gating_func", 4)},
		{"deepseek3", "cannot divide 8 experts into 3 groups", setKey("expert_group_count", 3)},
		{"apertus", "xielu.eps", general("xielu.eps", float32(-0.1))},
		{"apertus", "xielu.beta has no number for layer 1", general("xielu.beta", []float32{0.5})},
		{"lfm2", "lfm2.attention.causal", setKey("attention.causal", false)},
		{"qwen3moe", "uses 5 of 4 experts", setKey("expert_used_count", 5)},
		{"qwen35", "qwen35.ssm.v_head_reordered is false", setKey("ssm.v_head_reordered", false)},
		{"bert-reranker", "without its pooler", removeTensor("cls.weight")},
	} {
		_, err := model.Load(readGolden(c.golden).changed(c.change), model.Options{})
		if err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v, want an error with %q", c.golden, err, c.cause)
		}
	}
}

// Whatever a key holds and whichever tensor is gone, Load gives a one-line error or a valid program.
func TestDamagedFilesNeverPanic(t *testing.T) {
	eachGolden(t, func(t *testing.T, g *golden) {
		whole := g.file()
		if len(whole.Tensors) > 200 {
			return // The shorter Gemmas have the same keys.
		}
		try := func(f *gguf.File) error {
			m, err := model.Load(f, model.Options{})
			if err == nil && m.Program.Validate() != nil || err != nil && strings.Contains(err.Error(), "\n") {
				t.Errorf("got an invalid program, or the error %q", err)
			}
			return err
		}
		for key := range whole.Metadata {
			for _, value := range []any{nil, 0, 1, 3, -1, 1 << 30, 0.5, "text", true, []int32{}, []int32{0, -1}} {
				f := &gguf.File{Metadata: maps.Clone(whole.Metadata), Tensors: whole.Tensors}
				if f.Metadata[key] = value; value == nil {
					delete(f.Metadata, key)
				}
				_ = try(f)
			}
		}
		for i, tensor := range whole.Tensors {
			f := &gguf.File{Metadata: whole.Metadata, Tensors: slices.Clone(whole.Tensors)}
			if f.Tensors[i].Shape, f.Tensors[i].Data = []int{tensor.Shape[0], 0}, nil; try(f) == nil {
				t.Errorf("an empty %s loads", tensor.Name)
			}
			f.Tensors = slices.Delete(f.Tensors, i, i+1)
			_ = try(f)
		}
	})
}

func TestOptionsAndFactsOfModels(t *testing.T) {
	type facts struct {
		width                           int
		pooling                         model.Pooling
		bidirectional, learnedPositions bool
	}
	for _, c := range []struct {
		golden  string
		options model.Options
		changes []change
		want    facts
	}{
		{"qwen3", model.Options{}, nil, facts{32, model.NoPooling, false, false}},
		{"qwen3", model.Options{Embedding: true}, nil, facts{64, model.LastPooling, false, false}},
		{"qwen3", model.Options{}, []change{setKey("pooling_type", 1)}, facts{64, model.MeanPooling, false, false}},
		{"bert", model.Options{}, nil, facts{64, model.MeanPooling, true, true}},
		{"bert-reranker", model.Options{}, nil, facts{8, model.RankPooling, true, true}},
		{"bert-reranker", model.Options{}, []change{setKey("pooling_type", 2)}, facts{64, model.FirstPooling, true, true}},
	} {
		m := must(model.Load(readGolden(c.golden).changed(c.changes...), c.options))
		if got := (facts{m.Width, m.Pooling, m.Bidirectional, m.LearnedPositions}); got != c.want || m.Vocab != 32 {
			t.Errorf("%s with %+v: got %+v and %d tokens, want %+v", c.golden, c.options, got, m.Vocab, c.want)
		}
	}
}

func TestEveryArchitectureHasAGolden(t *testing.T) {
	var covered []any
	eachGolden(t, func(_ *testing.T, g *golden) {
		if g.Results["transformers"] != nil {
			covered = append(covered, typed(g.Metadata["general.architecture"]))
		}
	})
	for _, name := range model.Architectures() {
		if !slices.Contains(covered, any(name)) {
			t.Errorf("add a case of %s to testdata/cases.py, and make its golden", name)
		}
	}
}

func TestLatentAttentionCachesOnlyItsLatent(t *testing.T) {
	g := readGolden("glm4-flash")
	for _, o := range g.load(t, g.file()).Program.Ops {
		if c := o.Cache(); c != nil && c.PositionBytes() != 2*(32+8) {
			t.Errorf("%s takes %d bytes for a position", c.Name, c.PositionBytes())
		}
	}
}

func TestCachesHaveTheChosenTypes(t *testing.T) {
	for _, name := range testmodel.Architectures() {
		m := must(model.Load(testmodel.File(testmodel.Options{Architecture: name, Width: 128}), model.Options{Keys: op.CacheQ8}))
		for _, o := range m.Program.Ops {
			if c := o.Cache(); c != nil && (c.Keys != op.CacheQ8 || (c.Values == op.CacheQ8) != c.Latent) {
				t.Errorf("%s: %s has the types %d and %d", name, c.Name, c.Keys, c.Values)
			}
		}
	}
}

func TestGemma4RunsSharingLayersOnlyForLogits(t *testing.T) {
	g := readGolden("gemma4")
	for _, o := range g.load(t, g.file()).Program.Ops {
		if o.Layer >= 4 && !o.Out.Selected {
			t.Errorf("%s runs for every row", o.Name)
		}
	}
}
