package convert

import (
	"math"
	"slices"
	"strings"

	"mkbundle/internal/quant"
)

// SigLIP and CLIP have the same blocks.

const (
	siglipDefaults = `{"num_hidden_layers":12, "hidden_size":768, "intermediate_size":3072, "num_attention_heads":12,
		"image_size":224, "patch_size":16, "layer_norm_eps":1e-6, "hidden_act":"gelu_pytorch_tanh"}`
	idefics3Defaults = `{"num_hidden_layers":12, "hidden_size":1152, "intermediate_size":3072, "num_attention_heads":16,
		"image_size":224, "patch_size":32, "layer_norm_eps":1e-6, "hidden_act":"gelu_pytorch_tanh"}`
	clipDefaults = `{"num_hidden_layers":12, "hidden_size":768, "intermediate_size":3072, "num_attention_heads":12,
		"image_size":224, "patch_size":32, "layer_norm_eps":1e-5, "hidden_act":"quick_gelu", "model_type":"clip_vision_model"}`
)

func idefics3Tower(b *towerBuilder) {
	c := struct {
		Scale uint32 `json:"scale_factor"`
	}{2}
	b.read(&c)
	b.check(checkSize("scale_factor", c.Scale, 1<<6))
	if !b.begin("idefics3") {
		return
	}
	b.set("projector.scale_factor", c.Scale)
	b.set("preproc_image_size", max(b.size("longest_edge"), b.vision.ImageSize))
	b.siglip(0)
	b.module("v.post_ln", b.root+"post_layernorm", traits{}, b.vision.Width)
	b.module("mm.model.fc", b.outer("connector.modality_projection.proj"), traits{}, b.Width, b.vision.Width*c.Scale*c.Scale)
}

func gemma3Tower(b *towerBuilder) {
	c := struct {
		Tokens uint32 `json:"mm_tokens_per_image"`
	}{256}
	b.read(&c)
	b.check(checkSize("mm_tokens_per_image", c.Tokens, 1<<16))
	if !b.begin("gemma3") {
		return
	}
	const usualScale = 4
	if scale := b.vision.ImageSize / b.vision.PatchSize / uint32(math.Sqrt(float64(c.Tokens))); scale != usualScale {
		b.set("projector.scale_factor", scale)
	}
	b.siglip(0)
	b.ignoreAll(b.root + "head.")
	b.module("v.post_ln", b.root+"post_layernorm", traits{}, b.vision.Width)
	b.module("mm.soft_emb_norm", b.outer("multi_modal_projector.mm_soft_emb_norm"), plusOne, b.vision.Width)
	// It stays transposed, as transformers has it, so it has no rows to quantize.
	b.add("mm.input_projection.weight", b.outer("multi_modal_projector.mm_input_projection_weight"), traits{exact: true}, b.vision.Width, b.Width)
	b.last().Type = quant.F16
}

// llavaTower writes what llama.cpp's script for LLaVA does: only the layers that run.
func llavaTower(b *towerBuilder) {
	if b.vision.ModelType == "pixtral" { // The first Pixtral has LLaVA's class.
		b.readVision(pixtralDefaults, &b.vision)
		pixtralTower(b)
		return
	}
	c := struct {
		Layer      int32      `json:"vision_feature_layer"`
		Selection  string     `json:"vision_feature_select_strategy"`
		Activation string     `json:"projector_hidden_act"`
		Grids      [][2]int32 `json:"image_grid_pinpoints"`
	}{Layer: -2, Selection: "default", Activation: "gelu"}
	b.read(&c)
	b.require(b.vision.ModelType == "clip_vision_model", "LLaVA with the tower %.40q is not supported", b.vision.ModelType)
	b.require(c.Selection == "default" && c.Activation == "gelu", "LLaVA's projector must drop the class token, and use gelu")
	if c.Layer < 0 {
		c.Layer += int32(b.vision.Layers) + 1
	}
	b.vision.Layers = uint32(c.Layer)
	if !b.begin("mlp") {
		return
	}
	b.metadata["clip.has_llava_projector"] = true
	b.set("feature_layer", []int32{c.Layer})
	b.siglip(1)
	b.ignoreAll(b.root + "encoder.layers.")
	b.ignoreAll(b.root + "post_layernorm.")
	b.add("v.class_embd", b.root+"embeddings.class_embedding", traits{}, b.vision.Width)
	b.module("v.pre_ln", b.root+"pre_layrnorm", traits{}, b.vision.Width)
	b.module("mm.0", b.outer("multi_modal_projector.linear_1"), traits{}, b.Width, b.vision.Width)
	b.module("mm.2", b.outer("multi_modal_projector.linear_2"), traits{}, b.Width, b.Width)
	if strings.Contains(strings.ToLower(b.class), "next") {
		var sides []int32
		for _, grid := range c.Grids {
			sides = slices.Concat(sides, grid[:])
		}
		b.require(len(sides) > 0, "image_grid_pinpoints is missing")
		b.set("image_grid_pinpoints", sides)
		b.set("mm_patch_merge_type", "spatial_unpad")
		b.add("model.image_newline", b.outer("image_newline"), traits{}, b.Width)
	}
}

// siglip adds the embeddings and the blocks.
func (b *towerBuilder) siglip(classTokens uint32) {
	v := b.vision
	side := v.ImageSize / v.PatchSize
	b.describeActivation()
	b.findRoot("embeddings.patch_embedding.weight",
		"vision_tower.vision_model.", "vision_tower.", "model.vision_tower.vision_model.", "model.vision_tower.", "model.vision_model.")
	b.ignore(b.root + "embeddings.position_ids") // Old checkpoints saved this cache.
	b.module("v.patch_embd", b.root+"embeddings.patch_embedding", traits{exact: true}, v.Width, 3, v.PatchSize, v.PatchSize)
	b.module("v.position_embd", b.root+"embeddings.position_embedding", traits{exact: true}, side*side+classTokens, v.Width)
	for _, l := range b.blocks("encoder.layers") {
		l.module("ln1", "layer_norm1", traits{}, v.Width)
		for _, name := range []string{"q", "k", "v", "out"} {
			l.module("attn_"+name, "self_attn."+name+"_proj", traits{}, v.Width, v.Width)
		}
		l.module("ln2", "layer_norm2", traits{}, v.Width)
		l.module("ffn_up", "mlp.fc1", traits{}, v.FeedForward, v.Width)
		l.module("ffn_down", "mlp.fc2", traits{}, v.Width, v.FeedForward)
	}
}
