package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// A tower is a kind of image encoder, with the projector that fits its output to
// a language model. Together they make the GGUF file that llama.cpp calls mmproj.
type tower struct {
	classes []string // of the whole model, as in a family
	// defaults is the JSON of what transformers assumes where vision_config is silent.
	defaults string
	build    func(*towerBuilder)
}

var towers = []tower{
	{[]string{"Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration", "idefics3", "smolvlm"}, idefics3Defaults, idefics3Tower},
	{[]string{"Qwen3VLForConditionalGeneration", "Qwen3_5ForConditionalGeneration", "qwen3_vl", "qwen3_5"}, qwenTowerDefaults, qwenTower},
	{[]string{"Qwen3VLMoeForConditionalGeneration", "Qwen3_5MoeForConditionalGeneration", "qwen3_vl_moe", "qwen3_5_moe"}, qwenTowerDefaults, qwenTower},
	{[]string{"Gemma3ForConditionalGeneration", "gemma3"}, siglipDefaults, gemma3Tower},
	{[]string{"Gemma4ForConditionalGeneration", "gemma4"}, gemma4TowerDefaults, gemma4Tower},
	{[]string{"Mistral3ForConditionalGeneration", "mistral3"}, pixtralDefaults, pixtralTower},
	{[]string{"LlavaForConditionalGeneration", "LlavaNextForConditionalGeneration", "llava", "llava_next"}, clipDefaults, llavaTower},
}

// towerConfig is what most towers have in vision_config.
type towerConfig struct {
	Layers      uint32  `json:"num_hidden_layers"`
	Width       uint32  `json:"hidden_size"`
	FeedForward uint32  `json:"intermediate_size"`
	Heads       uint32  `json:"num_attention_heads"`
	ImageSize   uint32  `json:"image_size"`
	PatchSize   uint32  `json:"patch_size"`
	Epsilon     float32 `json:"layer_norm_eps"`
	Activation  string  `json:"hidden_act"`
	ModelType   string  `json:"model_type"`
}

// preprocessor is the image processor's settings.
type preprocessor struct {
	Mean      []float32 `json:"image_mean"`
	Deviation []float32 `json:"image_std"`
	Size      any       `json:"size"` // a number in old files
}

// towerBuilder is what a tower's function works with. The builder's sizes are the language model's.
type towerBuilder struct {
	*builder
	vision       towerConfig
	preprocessor preprocessor
	mix          quant.Type
}

// NewProjectorPlan plans the conversion of a model's image encoder and projector.
// It returns nil if the model has none. Types of fewer than eight bits give Q8_0.
func NewProjectorPlan(ctx context.Context, folder Folder, o Options) (*Plan, error) {
	files := &reader{Folder: folder, ctx: ctx}
	config, err := readConfig(files)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(towers, func(t tower) bool { return hasClass(t.classes, config.class) })
	if i < 0 {
		return nil, nil
	}
	p := &Plan{label: folder.String()}
	if p.shards, err = readShards(files); err != nil {
		return nil, err
	}
	b := &towerBuilder{builder: &builder{mapper: newMapper(p.shards), config: config, files: files}, mix: o.Type}
	if !slices.ContainsFunc(sortedKeys(b.unused), isVision) {
		return nil, nil
	}
	if b.mix.Quantized() {
		b.mix = quant.Q8_0
	}
	b.metadata = gguf.Metadata{
		"general.architecture": "clip", "general.name": o.Name, "general.type": "mmproj",
		"general.quantization_version": uint32(2), "clip.has_vision_encoder": true,
	}
	if err := b.readPreprocessor(); err != nil {
		return nil, err
	}
	b.readVision(towers[i].defaults, &b.vision)
	towers[i].build(b)
	for _, name := range sortedKeys(b.unused) {
		if !isVision(name) {
			b.ignore(name)
		}
	}
	if p.tensors, err = b.finish(); err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	p.smallFiles = files.paths
	chooseTypes(p.tensors, b.mix, b.metadata)
	return p, p.place(b.metadata)
}

// isVision holds for the tensors of a tower and its projector.
func isVision(tensor string) bool {
	part, _, _ := strings.Cut(strings.TrimPrefix(tensor, "model."), ".")
	return slices.Contains([]string{"visual", "vision_tower", "vision_model", "multi_modal_projector", "connector", "embed_vision", "vision_embedder", "image_newline"}, part)
}

// readPreprocessor lets the file that transformers 5 writes overrule the older one.
func (b *towerBuilder) readPreprocessor() error {
	nested := struct {
		Images *preprocessor `json:"image_processor"`
	}{&b.preprocessor}
	return cmp.Or(b.files.json("preprocessor_config.json", &b.preprocessor), b.files.json("processor_config.json", &nested))
}

// readVision decodes vision_config over its defaults.
func (b *towerBuilder) readVision(defaults string, value any) {
	b.check(decodeJSON([]byte(defaults), value))
	b.read(&struct {
		Vision any `json:"vision_config"`
	}{value})
}

// size returns one of the image processor's sizes, or 0.
func (b *towerBuilder) size(key string) uint32 {
	sizes, _ := b.preprocessor.Size.(map[string]any)
	size, _ := sizes[key].(float64)
	return uint32(min(max(size, 0), 1<<31))
}

// set adds one of the tower's keys.
func (b *towerBuilder) set(key string, value any) { b.metadata["clip.vision."+key] = value }

// begin checks the sizes, and adds the keys of all towers. It reports whether to go on.
func (b *towerBuilder) begin(kind string) bool {
	v, p := b.vision, b.preprocessor
	b.check(cmp.Or(
		checkSize("the tower's num_hidden_layers", v.Layers, maxLayers),
		checkSize("the tower's hidden_size", v.Width, 1<<16),
		checkSize("the tower's num_attention_heads", v.Heads, v.Width),
		checkSize("patch_size", v.PatchSize, 1<<8),
		checkSize("image_size", v.ImageSize, 1<<14),
	))
	if len(p.Mean) != 3 || len(p.Deviation) != 3 {
		b.fail("preprocessor_config.json is missing, or lacks three values each of image_mean and image_std")
	}
	b.metadata["clip.projector_type"] = kind
	for key, value := range map[string]any{
		"projection_dim": b.Width, "image_size": v.ImageSize, "patch_size": v.PatchSize, "embedding_length": v.Width,
		"feed_forward_length": v.FeedForward, "block_count": v.Layers, "attention.head_count": v.Heads,
		"attention.layer_norm_epsilon": v.Epsilon, "image_mean": p.Mean, "image_std": p.Deviation,
	} {
		b.set(key, value)
	}
	return b.err == nil
}

// describeActivation names the one in the tower's blocks. Without a key it is quick GELU.
func (b *towerBuilder) describeActivation() {
	switch b.vision.Activation {
	case "gelu", "gelu_pytorch_tanh":
		b.metadata["clip.use_gelu"] = true
	case "silu":
		b.metadata["clip.use_silu"] = true
	default:
		b.require(b.vision.Activation == "quick_gelu", "the tower's activation %.40q is not supported", b.vision.Activation)
	}
}

// blocks takes the name of the tower's blocks in transformers.
func (b *towerBuilder) blocks(name string) []layer {
	layers := make([]layer, b.vision.Layers)
	for i := range layers {
		layers[i] = layer{b.builder, i, fmt.Sprintf("v.blk.%d.", i), fmt.Sprintf("%s%s.%d.", b.root, name, i)}
	}
	return layers
}

// outer returns the name of a tensor beside the tower, which newer checkpoints put under "model.".
func (b *towerBuilder) outer(name string) string {
	if strings.HasPrefix(b.root, "model.") {
		return "model." + name
	}
	return name
}

// unquantized is for the matrices that llama.cpp takes only as floats.
func (b *towerBuilder) unquantized() traits { return traits{exact: b.mix != quant.F16} }
