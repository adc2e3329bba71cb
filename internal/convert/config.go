package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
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
	Experts       uint32   `json:"num_experts"`
	ExpertsUsed   uint32   `json:"num_experts_per_tok"`
	ExpertWidth   uint32   `json:"moe_intermediate_size"`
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
	Architectures []string      `json:"architectures"`
	ModelType     string        `json:"model_type"`
	Quantization  *quantization `json:"quantization_config"`
	TiedOutput    bool          `json:"tie_word_embeddings"`
	// Text holds the language model's keys, in a model that also sees or hears.
	Text object `json:"text_config"`
}

type object = map[string]json.RawMessage

// synonyms are other spellings of the keys above, in the named families or in all.
var synonyms = []struct{ other, key, families string }{
	{"num_local_experts", "num_experts", ""},
	{"n_routed_experts", "num_experts", ""},
	{"top_k_experts", "num_experts_per_tok", "gemma4"},
	{"expert_intermediate_size", "moe_intermediate_size", "gemma4"},
	{"n_layer", "num_hidden_layers", "gpt2 nomic-bert"},
	{"n_embd", "hidden_size", "gpt2 nomic-bert"},
	{"n_inner", "intermediate_size", "gpt2 nomic-bert"},
	{"n_head", "num_attention_heads", "gpt2 nomic-bert"},
	{"n_positions", "max_position_embeddings", "gpt2 nomic-bert"},
	{"layer_norm_epsilon", "layer_norm_eps", "gpt2 nomic-bert"},
	{"rotary_emb_base", "rope_theta", "nomic-bert"},
	{"norm_eps", "rms_norm_eps", "lfm2 lfm2moe lfm3"},
	{"tie_embedding", "tie_word_embeddings", "lfm2 lfm2moe"},
	{"block_ff_dim", "intermediate_size", "lfm2"},
	{"layer_norm_epsilon", "rms_norm_eps", "nemotron_h"},
	{"attention_head_dim", "head_dim", "nemotron_h"},
	{"layers_block_type", "layer_types", "nemotron_h granitehybrid"},
}

func respell(keys object, family string) {
	for _, s := range synonyms {
		applies := s.families == "" || slices.Contains(strings.Fields(s.families), family)
		if value := keys[s.other]; applies && value != nil && string(value) != "null" {
			keys[s.key] = value
		}
	}
}

// infinity finds what Python writes for a limit that is none, which is not JSON.
const infinity = `([,:]\s*)Infinity\b`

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
	text = regexp.MustCompile(infinity).ReplaceAll(text, []byte("${1}null"))
	var id identity
	if err := decodeJSON(text, &id); err != nil {
		return nil, err
	}
	c = &config{Context: 2048, Epsilon: 1e-6, Activation: "silu", class: append(id.Architectures, id.ModelType)[0]}
	var defaults string
	if c.family, defaults, err = id.findFamily(c.class); err != nil {
		return nil, err
	}
	if err := id.Quantization.check(); err != nil {
		return nil, err
	}
	var keys object
	if err := cmp.Or(json.Unmarshal([]byte(defaults), &keys), json.Unmarshal(text, &keys)); err != nil {
		return nil, err
	}
	maps.Copy(keys, id.Text)
	respell(keys, c.family.name)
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
	c.Layers = cmp.Or(c.Layers, uint32(len(c.LayerTypes)))
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	err := cmp.Or(
		checkSize("num_hidden_layers", c.Layers, maxLayers),
		checkSize("hidden_size", c.Width, 1<<18),
		checkSize("intermediate_size", max(c.FeedForward, c.ExpertWidth, 1), 1<<20),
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
