package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/dialect"
	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/model"
)

// The changes follow what Ollama's own loader undoes in the files of its library.
func TestOllamasFilesGiveTheSameAnswers(t *testing.T) {
	device := newCPU(t)
	vision := addTensor("v.blk.0.attn_q.weight", 8, 8)
	for golden, changes := range map[string][]change{
		"gemma3": {
			renameKey("rope.freq_base", "rope.global.freq_base"), renameKey("rope.freq_base_swa", "rope.local.freq_base"),
			setKey("attention.layer_norm_rms_epsilon", nil), setKey("rope.scaling.type", nil), setKey("rope.scaling.factor", nil),
			setKey("context_length", 131072), vision, addTensor("mm.mm_soft_emb_norm.weight", 8),
		},
		"gemma4-moe": {renameTensor("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"), vision, addTensor("a.conv1d.0.weight", 8)},
		"gpt-oss": {
			setKey("rope.scaling.type", nil), setKey("rope.scaling.yarn_truncate", nil), setKey("expert_feed_forward_length", nil),
			renameTensor("attn_output.weight", "attn_out.weight"), renameTensor("attn_output.bias", "attn_out.bias"),
			renameTensor("attn_sinks.weight", "attn_sinks"), renameTensor("post_attention_norm.weight", "ffn_norm.weight"),
			renameArchitecture("gptoss"),
		},
		"mistral3": {
			renameKey("rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast"), renameKey("rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow"),
			renameKey("rope.scaling.yarn_log_multiplier", "rope.scaling.mscale_all_dim"), renameKey("attention.temperature_scale", "rope.scaling_beta"),
		},
		"qwen35moe": {
			setKey("attention.head_count_kv", []uint32{0, 0, 0, 2}), setKey("feed_forward_length", 0), setKey("ssm.v_head_reordered", true),
			renameTensor("ssm_dt.bias", "ssm_dt"), vision, addTensor("mtp.fc.weight", 8, 8),
		},
		"qwen3vl": {setKey("rope.dimension_sections", nil), vision},
	} {
		t.Run(golden, func(t *testing.T) {
			g := readGolden(golden)
			g.check(t, "as Ollama has it", g.answer(t, g.load(t, g.changed(append(changes, dialect.Standardize)...)), device, cached))
		})
	}
}

func TestPhi3sFirstFilesGetTheirWindow(t *testing.T) {
	for _, c := range []struct {
		context int
		stated  any
		want    int
	}{{4096, nil, 2047}, {4096, 0, 0}, {131072, nil, 0}} {
		f := readGolden("phi3-window").changed(setKey("context_length", c.context), setKey("attention.sliding_window", c.stated), dialect.Standardize)
		if got := must(model.Load(f, model.Options{})).Program.Window(); got != c.want {
			t.Errorf("%+v: the window is %d", c, got)
		}
	}
}

func renameKey(name, other string) change {
	return func(f *gguf.File) {
		value := f.Metadata[fmt.Sprint(f.Metadata["general.architecture"], ".", name)]
		if value == nil {
			panic("no key is named " + name)
		}
		setKey(name, nil)(f)
		setKey(other, value)(f)
	}
}

func renameTensor(name, other string) change {
	return func(f *gguf.File) {
		for _, prefix := range prefixesOf(f, name) {
			f.Tensors[slices.IndexFunc(f.Tensors, func(t gguf.Tensor) bool { return t.Name == prefix+name })].Name = prefix + other
		}
	}
}

func renameArchitecture(name string) change {
	return func(f *gguf.File) {
		renamed := gguf.Metadata{}
		for key, value := range f.Metadata {
			renamed[strings.Replace(key, fmt.Sprint(f.Metadata["general.architecture"]), name, 1)] = value
		}
		f.Metadata, renamed["general.architecture"] = renamed, name
	}
}
