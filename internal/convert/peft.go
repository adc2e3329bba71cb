package convert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

const (
	peftConfigFile  = "adapter_config.json"
	peftWeightsFile = "adapter_model.safetensors"
	peftPrefix      = "base_model.model."
)

// IsPEFT reports whether the folder holds an adapter that PEFT saved.
func IsPEFT(folder Folder) bool {
	_, found := folder.Size(peftConfigFile)
	return found
}

// NewPEFTAdapter reads an adapter's configuration and the header of its weights.
func NewPEFTAdapter(ctx context.Context, folder Folder) (*Adapter, error) {
	files := &reader{Folder: folder, ctx: ctx}
	if !IsPEFT(folder) {
		return nil, fmt.Errorf("%s has no %s; name a folder that PEFT saved, or a GGUF adapter", folder, peftConfigFile)
	} else if !files.has(peftWeightsFile) {
		return nil, fmt.Errorf("%s has no %s; a PyTorch .bin file must be saved as safetensors first", folder, peftWeightsFile)
	}
	text, err := files.text(peftConfigFile)
	if err != nil {
		return nil, err
	}
	c, err := parsePEFTConfig(text)
	if err != nil {
		return nil, files.errorf(peftConfigFile, "%w", err)
	}
	a := &Adapter{templates: gguf.Metadata{}}
	if a.shard, err = readShard(files, peftWeightsFile); err != nil {
		return nil, err
	}
	if a.changes, err = c.changes(a.shard); err != nil {
		return nil, files.errorf(peftWeightsFile, "%w", err)
	}
	var tokenizer struct {
		Templates templates `json:"chat_template"`
	}
	if err := files.json("tokenizer_config.json", &tokenizer); err != nil {
		return nil, err
	}
	err = readTemplates(files, tokenizer.Templates, a.templates)
	a.smallFiles = files.paths
	return a, err
}

// peftConfig is adapter_config.json.
type peftConfig struct {
	Type   string   `json:"peft_type"`
	Rank   float64  `json:"r"`
	Alpha  float64  `json:"lora_alpha"`
	RSLoRA bool     `json:"use_rslora"`
	Ranks  patterns `json:"rank_pattern"`
	Alphas patterns `json:"alpha_pattern"`
	Init   any      `json:"init_lora_weights"`
	Tying  bool     `json:"ensure_weight_tying"`
}

const actsFromAToken = "makes the adapter act only from certain tokens on, which merged weights cannot do"

func parsePEFTConfig(text []byte) (*peftConfig, error) {
	c, keys := &peftConfig{Rank: 8, Alpha: 8}, object{}
	if err := cmp.Or(decodeJSON(text, c), decodeJSON(text, &keys)); err != nil {
		return nil, err
	}
	if !strings.EqualFold(c.Type, "lora") {
		return nil, fmt.Errorf("the peft_type %.40q cannot be merged; LORA can", c.Type)
	}
	// The others, such as PiSSA and LoftQ, change the base model before training.
	if init, named := c.Init.(string); named && !slices.Contains([]string{"gaussian", "eva", "orthogonal"}, strings.ToLower(init)) {
		return nil, fmt.Errorf("the init_lora_weights %.40q cannot be merged, since it is trained on changed base weights; %s", init, mergeWithPEFT)
	}
	for _, key := range sortedKeys(keys) {
		switch {
		case slices.Contains([]string{"null", "false", "{}", "[]"}, string(keys[key])):
		case key == "alora_invocation_tokens":
			return nil, fmt.Errorf("%s %s", key, actsFromAToken)
		case namesVariant(key):
			return nil, fmt.Errorf("%.60s cannot be merged; %s", key, mergeWithPEFT)
		}
	}
	return c, nil
}

const mergeWithPEFT = "merge it with PEFT's merge_and_unload, and pack that model"

// namesVariant reports whether a key switches on more than a sum of weights and
// a product. PEFT names each new variant use_NAME or NAME_config.
func namesVariant(key string) bool {
	switch key {
	case "use_rslora", "eva_config", "corda_config", "loftq_config", "megatron_config", "runtime_config":
		return false
	case "layer_replication", "target_parameters", "trainable_token_indices", "lora_bias":
		return true
	}
	return strings.HasPrefix(key, "use_") || strings.HasSuffix(key, "_config")
}

// patterns give modules their own rank or alpha. The first that matches counts.
type patterns []pattern

type pattern struct {
	modules *regexp.Regexp
	value   float64
}

func (p *patterns) UnmarshalJSON(text []byte) error {
	var values map[string]float64
	if err := json.Unmarshal(text, &values); err != nil {
		return err
	}
	// A second pass has the keys in their order.
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		token, err := decoder.Token()
		if err != nil {
			return nil
		}
		if key, isKey := token.(string); isKey {
			modules, err := regexp.Compile(`^(.*\.)?(` + key + `)$`)
			if err != nil {
				return fmt.Errorf("the pattern %.80q is not a regular expression in RE2's syntax", key)
			}
			*p = append(*p, pattern{modules, values[key]})
		}
	}
}

func (p patterns) of(module string, otherwise float64) float64 {
	for _, pattern := range p {
		if pattern.modules.MatchString(module) {
			return pattern.value
		}
	}
	return otherwise
}

// changes sorts the adapter's tensors into whole ones and pairs.
func (c *peftConfig) changes(s *shard) (changes []change, err error) {
	found := pairs{}
	half := regexp.MustCompile(`^(.*)\.lora_(embedding_)?([AB])(?:\.weight)?$`)
	for _, t := range s.tensors {
		kind, isFloat := t.Type()
		if !isFloat {
			return nil, fmt.Errorf("tensor %.120q has the type %.20q; only F32, F16 and BF16 can be merged", t.Name, t.DType)
		}
		f, name := factor{origin: origin{shard: s, name: t.Name, kind: kind, offset: t.Offset}, shape: t.Shape}, strings.TrimPrefix(t.Name, peftPrefix)
		if match := half.FindStringSubmatch(name); match != nil {
			f.transposed = match[2] != ""
			found.add(match[1], match[3] == "B", f)
			continue
		}
		target := strings.Replace(name, ".base_layer.", ".", 1)
		changes = append(changes, change{target: target, whole: &f, isBase: target != name})
	}
	for _, module := range sortedKeys(found) {
		product, err := c.product(module, found)
		if err != nil {
			return nil, err
		}
		changes = append(changes, product)
	}
	if c.Tying && slices.ContainsFunc(changes, func(c change) bool {
		return strings.Contains(c.target, "embed_tokens.") || strings.Contains(c.target, "lm_head.")
	}) {
		return nil, errors.New("an embedding that was trained with ensure_weight_tying cannot be merged; " + mergeWithPEFT)
	}
	return changes, nil
}

func (c *peftConfig) product(module string, found pairs) (change, error) {
	a, b, err := found.matrices(module)
	if err != nil {
		return change{}, err
	}
	if a.transposed != b.transposed {
		return change{}, fmt.Errorf("%.120q has matrices of two kinds; the file is damaged", module)
	}
	product := change{target: module + ".weight", left: b, right: a}
	if a.transposed { // An embedding is the transpose of B·A.
		product.left, product.right = a, b
	}
	rank := c.Ranks.of(module, c.Rank)
	if rank != float64(product.rank()) {
		return change{}, fmt.Errorf("%.120q has the rank %d, but %s gives it %g", module, product.rank(), peftConfigFile, rank)
	}
	if c.RSLoRA {
		rank = math.Sqrt(rank)
	}
	product.scale = float32(c.Alphas.of(module, c.Alpha) / rank)
	return product, nil
}
