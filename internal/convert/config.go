package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

const configFile = "config.json"

// config is what matters of a llama's config.json. The sizes are uint32, as in
// GGUF, so that JSON decoding refuses negative and huge ones.
type config struct {
	Layers        uint32  `json:"num_hidden_layers"`
	Width         uint32  `json:"hidden_size"`
	FeedForward   uint32  `json:"intermediate_size"`
	Heads         uint32  `json:"num_attention_heads"`
	KVHeads       uint32  `json:"num_key_value_heads"`
	HeadWidth     uint32  `json:"head_dim"`
	Vocab         uint32  `json:"vocab_size"`
	Context       uint32  `json:"max_position_embeddings"`
	SlidingWindow uint32  `json:"sliding_window"`
	Epsilon       float32 `json:"rms_norm_eps"`
	Activation    string  `json:"hidden_act"`
	TiedOutput    bool    `json:"tie_word_embeddings"`

	// transformers 5 writes rope_parameters in place of the other three.
	Rope         *rope   `json:"rope_parameters"`
	RopeScaling  *rope   `json:"rope_scaling"`
	RopeBase     float64 `json:"rope_theta"`
	RopeFraction float64 `json:"partial_rotary_factor"`

	Begin   tokenIDs `json:"bos_token_id"`
	End     tokenIDs `json:"eos_token_id"`
	Padding tokenIDs `json:"pad_token_id"`
}

// identity is read first, since other families give the same keys other types.
type identity struct {
	Architectures []string `json:"architectures"`
	ModelType     string   `json:"model_type"`
	Quantization  any      `json:"quantization_config"`
}

func (id identity) check() error {
	name := id.ModelType
	if len(id.Architectures) > 0 {
		name = id.Architectures[0]
	}
	if !slices.Contains([]string{"llamaforcausallm", "mistralforcausallm", "llama", "mistral"}, strings.ToLower(name)) {
		return fmt.Errorf("the architecture %.80q is not supported; LlamaForCausalLM and MistralForCausalLM are", name)
	}
	if id.Quantization != nil {
		return errors.New("the weights are quantized already (quantization_config); use the original model or a GGUF of it")
	}
	return nil
}

func readConfig(files *reader) (*config, error) {
	if !files.has(configFile) {
		return nil, fmt.Errorf("%s has no %s; name a GGUF file or a whole Hugging Face model folder", files, configFile)
	}
	var id identity
	if err := files.json(configFile, &id); err != nil {
		return nil, err
	}
	if err := id.check(); err != nil {
		return nil, files.errorf(configFile, "%w", err)
	}
	c := &config{Context: 2048, Epsilon: 1e-6, Activation: "silu"} // The defaults of transformers.
	if err := files.json(configFile, c); err != nil {
		return nil, err
	}
	if id.ModelType == "llama" {
		c.SlidingWindow = 0 // The key is sometimes there, but only Mistral reads it.
	}
	if err := c.complete(); err != nil {
		return nil, files.errorf(configFile, "%w", err)
	}
	return c, nil
}

// complete fills in what may be left out, and checks the whole.
func (c *config) complete() error {
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	for _, size := range []struct {
		key         string
		value, most uint32
	}{
		{"num_hidden_layers", c.Layers, 1 << 12},
		{"hidden_size", c.Width, 1 << 18},
		{"intermediate_size", c.FeedForward, 1 << 20},
		{"num_attention_heads", c.Heads, 1 << 10},
		{"num_key_value_heads", c.KVHeads, c.Heads},
		{"head_dim", c.HeadWidth, 1 << 10},
		{"vocab_size", c.Vocab, 1 << 22},
	} {
		if size.value == 0 || size.value > size.most {
			return fmt.Errorf("%s must be between 1 and %d, but is missing or %d", size.key, size.most, size.value)
		}
	}
	if c.HeadWidth%2 != 0 {
		return fmt.Errorf("heads of odd width %d cannot be rotated", c.HeadWidth)
	}
	if c.Activation != "silu" && c.Activation != "swish" {
		return fmt.Errorf("the activation %.40q is not supported; a llama uses silu", c.Activation)
	}
	c.Rope = cmp.Or(c.RopeScaling, c.Rope, &rope{})
	return c.Rope.complete(c)
}

// describe adds the architecture's keys, and returns notes for the user.
func (c *config) describe(metadata gguf.Metadata) (notes []string) {
	context := c.Context
	if c.SlidingWindow != 0 && c.SlidingWindow < context {
		// A llama GGUF has no window. Within its length the model is the same.
		context = c.SlidingWindow
		notes = append(notes, fmt.Sprintf("The context is set to the model's sliding window, %d tokens", context))
	}
	metadata["general.architecture"] = "llama"
	for key, value := range map[string]any{
		"block_count":                      c.Layers,
		"context_length":                   context,
		"embedding_length":                 c.Width,
		"feed_forward_length":              c.FeedForward,
		"vocab_size":                       c.Vocab,
		"attention.head_count":             c.Heads,
		"attention.head_count_kv":          c.KVHeads,
		"attention.key_length":             c.HeadWidth,
		"attention.value_length":           c.HeadWidth,
		"attention.layer_norm_rms_epsilon": c.Epsilon,
		"rope.dimension_count":             c.HeadWidth,
	} {
		metadata["llama."+key] = value
	}
	c.Rope.describe(metadata, "llama.rope.")
	return notes
}
