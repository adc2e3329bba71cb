package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
)

const configFile = "config.json"

// config is what all families have in config.json. The sizes are uint32, as in
// GGUF, so that JSON decoding refuses negative and huge ones.
type config struct {
	Layers        uint32   `json:"num_hidden_layers"`
	Width         uint32   `json:"hidden_size"`
	FeedForward   uint32   `json:"intermediate_size"`
	Heads         uint32   `json:"num_attention_heads"`
	KVHeads       uint32   `json:"num_key_value_heads"`
	HeadWidth     uint32   `json:"head_dim"`
	Vocab         uint32   `json:"vocab_size"`
	Context       uint32   `json:"max_position_embeddings"`
	SlidingWindow uint32   `json:"sliding_window"`
	LayerTypes    []string `json:"layer_types"`
	Epsilon       float32  `json:"rms_norm_eps"`
	Activation    string   `json:"hidden_act"`
	TiedOutput    bool     `json:"tie_word_embeddings"`
	Causal        *bool    `json:"is_causal"`
	Bidirectional any      `json:"use_bidirectional_attention"`

	// transformers 5 writes rope_parameters in place of the others.
	Rope            *rope   `json:"rope_parameters"`
	RopeScaling     *rope   `json:"rope_scaling"`
	RopeBase        float64 `json:"rope_theta"`
	LocalRopeBase   float64 `json:"rope_local_base_freq"`
	RopeFraction    float64 `json:"partial_rotary_factor"`
	OriginalContext uint32  `json:"original_max_position_embeddings"`

	Begin   tokenIDs `json:"bos_token_id"`
	End     tokenIDs `json:"eos_token_id"`
	Padding tokenIDs `json:"pad_token_id"`

	class  string // of the whole model
	family *family
	text   []byte // with defaults filled in, for the keys of one family
}

// identity is read first, since other families give the same keys other types.
type identity struct {
	Architectures []string `json:"architectures"`
	ModelType     string   `json:"model_type"`
	Quantization  any      `json:"quantization_config"`
	TiedOutput    bool     `json:"tie_word_embeddings"`
	// Text holds the language model's keys, in a model that also sees or hears.
	Text object `json:"text_config"`
}

type object = map[string]json.RawMessage

// gpt2Keys are the older spellings that Nomic's models use.
var gpt2Keys = map[string]string{
	"n_layer": "num_hidden_layers", "n_embd": "hidden_size", "n_inner": "intermediate_size", "n_head": "num_attention_heads",
	"n_positions": "max_position_embeddings", "layer_norm_epsilon": "layer_norm_eps", "rotary_emb_base": "rope_theta",
}

func readConfig(files *reader) (*config, error) {
	if !files.has(configFile) && IsPEFT(files) {
		return nil, fmt.Errorf("%s is an adapter; name its base model, and give this as --lora", files)
	} else if !files.has(configFile) {
		return nil, fmt.Errorf("%s has no %s; name a GGUF file or a whole Hugging Face model folder", files, configFile)
	}
	text, err := files.text(configFile)
	if err != nil {
		return nil, err
	}
	c, err := parseConfig(text)
	if err != nil {
		return nil, files.errorf(configFile, "%w", err)
	}
	return c, nil
}

func parseConfig(text []byte) (c *config, err error) {
	var id identity
	if err := decodeJSON(text, &id); err != nil {
		return nil, err
	}
	c = &config{Context: 2048, Epsilon: 1e-6, Activation: "silu", class: append(id.Architectures, id.ModelType)[0]}
	var defaults string
	if c.family, defaults, err = id.findFamily(c.class); err != nil {
		return nil, err
	}
	if id.Quantization != nil {
		return nil, errors.New("the weights are quantized already (quantization_config); use the original model or a GGUF of it")
	}
	var keys object
	if err := cmp.Or(json.Unmarshal([]byte(defaults), &keys), json.Unmarshal(text, &keys)); err != nil {
		return nil, err
	}
	maps.Copy(keys, id.Text)
	for old, current := range gpt2Keys {
		if value, ok := keys[old]; ok && c.family.name == "nomic-bert" {
			keys[current] = value
		}
	}
	if c.text, err = json.Marshal(keys); err != nil {
		return nil, err
	}
	if err := decodeJSON(c.text, c); err != nil {
		return nil, err
	}
	c.TiedOutput = c.TiedOutput || id.TiedOutput
	return c, c.complete()
}

// complete fills in what may be left out, and checks the whole.
func (c *config) complete() error {
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	err := cmp.Or(
		checkSize("num_hidden_layers", c.Layers, maxLayers),
		checkSize("hidden_size", c.Width, 1<<18),
		checkSize("intermediate_size", c.FeedForward, 1<<20),
		checkSize("num_attention_heads", c.Heads, maxHeads),
		checkSize("num_key_value_heads", c.KVHeads, c.Heads),
		checkSize("head_dim", c.HeadWidth, maxHeadWidth),
		checkSize("vocab_size", c.Vocab, 1<<22),
	)
	switch {
	case err != nil:
		return err
	case c.LayerTypes != nil && len(c.LayerTypes) != int(c.Layers):
		return fmt.Errorf("layer_types lists %d layers of %d", len(c.LayerTypes), c.Layers)
	}
	c.Rope = cmp.Or(c.RopeScaling, c.Rope, &rope{})
	if c.Rope.Local != nil {
		c.LocalRopeBase = cmp.Or(c.Rope.Local.Base, c.LocalRopeBase)
		if kind := cmp.Or(c.Rope.Local.Type, "default"); kind != "default" {
			return fmt.Errorf("the RoPE scaling %.40q is not supported in sliding-window layers", kind)
		}
	}
	c.Rope = cmp.Or(c.Rope.Global, c.Rope)
	c.Rope.complete(c)
	return nil
}

const maxLayers, maxHeads, maxHeadWidth = 1 << 12, 1 << 10, 1 << 10

func checkSize(key string, value, most uint32) error {
	if value == 0 || value > most {
		return fmt.Errorf("%s must be between 1 and %d, but is missing or %d", key, most, value)
	}
	return nil
}

// isLocal says for each layer whether it is of another kind than full
// attention. Without layer_types, all are but the last of each period.
func (c *config) isLocal(period uint32) []bool {
	local := periodic(c.Layers, period)
	for i, kind := range c.LayerTypes {
		local[i] = kind != "full_attention"
	}
	return local
}

func periodic(layers, period uint32) []bool {
	local := make([]bool, layers)
	for i := range layers {
		local[i] = (i+1)%max(period, 1) != 0
	}
	return local
}
