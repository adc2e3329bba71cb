package convert

import (
	"fmt"
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

func convertProjector(t *testing.T, folder Folder, target quant.Type) (*gguf.File, error) {
	t.Helper()
	plan, err := NewProjectorPlan(t.Context(), folder, Options{Name: "tiny", Type: target})
	if err != nil || plan == nil {
		return nil, err
	}
	return carryOut(t, plan)
}

// compareProjector uses what testdata/projectors.py recorded.
func compareProjector(t *testing.T, name string, folder Folder) {
	compareConversions(t, name, func(target quant.Type) (*gguf.File, error) { return convertProjector(t, folder, target) }, quant.F16, quant.Q8_0)
}

func TestProjectorsMatchLlamaCpp(t *testing.T) {
	for _, name := range []string{"idefics3", "qwen3vl", "qwen35", "gemma3", "gemma4", "mistral3", "pixtral"} {
		t.Run(name, func(t *testing.T) {
			folder := Directory(converttest.NewFolder(t, "testdata/seeing-"+name, 2).Write(t))
			compareProjector(t, "seeing-"+name, folder)
			if _, err := convert(t, folder, quant.F16); err != nil {
				t.Errorf("the language model: %v", err)
			}
		})
	}
}

func TestLLaVAKeepsTheLayersThatRun(t *testing.T) {
	for name, grids := range map[string]string{"llava": "<nil>", "llava-next": "[32 64 64 32 96 32]"} {
		folder := Directory(converttest.NewFolder(t, "testdata/seeing-"+name, 1).Write(t))
		if _, err := convert(t, folder, quant.F16); err != nil {
			t.Errorf("the language model of %s: %v", name, err)
		}
		file, err := convertProjector(t, folder, quant.Q4_K)
		if err != nil {
			t.Fatal(err)
		}
		types := map[string]string{}
		for _, tensor := range file.Tensors {
			types[tensor.Name] = tensor.Type.String()
		}
		got := fmt.Sprintf("%v %v %q %q %q %v", file.Metadata["clip.vision.block_count"], file.Metadata["clip.vision.image_grid_pinpoints"],
			types["v.blk.1.ffn_up.weight"], types["v.blk.2.ffn_up.weight"], types["v.post_ln.weight"], types["model.image_newline"] != "")
		if want := fmt.Sprintf(`2 %s "Q8_0" "" "" %v`, grids, name == "llava-next"); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestTextModelsHaveNoProjector(t *testing.T) {
	if file, err := convertProjector(t, Directory(converttest.NewFolder(t, "testdata/qwen3", 1).Write(t)), quant.F16); file != nil || err != nil {
		t.Errorf("got a projector, or %v", err)
	}
}

func TestProjectorRefusals(t *testing.T) {
	for _, c := range []struct {
		model, file, key string
		value            any
		want             string
	}{
		{"idefics3", "config.json", "scale_factor", 2, "modality_projection.proj.weight has the shape"},
		{"idefics3", "config.json", "vision_config", map[string]any{"patch_size": 0}, "patch_size must be"},
		{"gemma3", "preprocessor_config.json", "image_std", nil, "image_std"},
		{"qwen3vl", "config.json", "vision_config", map[string]any{"depth": -1}, "depth"},
		{"mistral3", "tokenizer_config.json", "added_tokens_decoder", nil, "[IMG_BREAK]"},
		{"llava", "config.json", "vision_feature_layer", -9, "num_hidden_layers"},
		{"llava", "config.json", "vision_config", map[string]any{"model_type": "siglip_vision_model"}, "siglip_vision_model"},
	} {
		folder := converttest.NewFolder(t, "testdata/seeing-"+c.model, 1)
		folder.SetJSON(t, c.file, c.key, c.value)
		if _, err := convertProjector(t, Directory(folder.Write(t)), quant.F16); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with another %s: got %v, want %q", c.model, c.key, err, c.want)
		}
	}
}
