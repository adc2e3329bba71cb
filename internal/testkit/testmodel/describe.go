package testmodel

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/testsupport"
)

// A model is the keys and tensors of a file.
type model struct {
	Options
	metadata gguf.Metadata
	weights  []weight
}

// describe writes the keys, and asks the model builder which tensors they call for.
func (o Options) describe() (*model, error) {
	m := &model{Options: o.withDefaults()}
	family, ok := families[m.Architecture]
	if !ok {
		return nil, fmt.Errorf("there is no test model of the architecture %q", m.Architecture)
	}
	var err error
	if m.Architecture == "bert" {
		m.metadata = wordPieces(m.Vocab)
	} else if m.metadata, err = vocabulary(m.Vocab, m.SentencePiece); err != nil {
		return nil, err
	}
	m.metadata["general.architecture"], m.metadata["general.name"] = m.Architecture, "Random "+family.name
	m.setCommonKeys()
	if family.describe != nil {
		family.describe(m)
	}
	m.set(m.Keys)

	file, optional := &gguf.File{Metadata: m.metadata}, regexp.MustCompile(cmp.Or(family.optional, "^$"))
	has := func(name string) bool {
		return optional.MatchString(name) || name == "output.weight" && !m.TiedOutput || name == "rope_freqs.weight" && m.RopeFrequencies ||
			(name == "cls.weight" || name == "cls.output.weight") && m.Rerank ||
			(strings.HasSuffix(name, "eh_proj.weight") || strings.HasSuffix(name, "shared_head_norm.weight")) && m.Head
	}
	if err := testsupport.ListTensors(file, has, m.rowsOf); err != nil {
		return nil, err
	}
	for _, t := range file.Tensors {
		m.weights = append(m.weights, m.weightFor(t))
	}
	maps.Copy(m.metadata, o.Metadata)
	maps.DeleteFunc(m.metadata, func(_ string, value any) bool { return value == nil })
	return m, nil
}

// rowsOf gives the sizes that no key states.
func (m *model) rowsOf(tensor string) int {
	return map[string]int{"token_embd": m.Vocab, "token_types": 2, "cls.output": 1}[strings.TrimSuffix(tensor, ".weight")]
}

// set adds keys of the architecture. An int becomes GGUF's usual uint32, and nil removes a key.
func (m *model) set(values keys) {
	for key, value := range values {
		if n, ok := value.(int); ok {
			value = uint32(n)
		}
		m.metadata[m.Architecture+"."+key] = value
		if value == nil {
			delete(m.metadata, m.Architecture+"."+key)
		}
	}
}

func (m *model) setCommonKeys() {
	m.set(keys{
		"block_count": m.Layers, "context_length": m.Context, "vocab_size": m.Vocab,
		"embedding_length": m.Width, "feed_forward_length": m.FeedForward,
		"attention.head_count": m.Heads, "attention.head_count_kv": m.KVHeads,
		"attention.key_length": m.HeadWidth, "attention.value_length": m.HeadWidth,
		"attention.layer_norm_rms_epsilon": float32(1e-5),
		"rope.dimension_count":             m.HeadWidth, "rope.freq_base": m.RopeBase,
	})
	if m.RopeScaling != "" {
		m.set(keys{"rope.scaling.type": m.RopeScaling, "rope.scaling.factor": m.RopeFactor})
	}
	if m.RopeScaling == "yarn" {
		m.set(keys{"rope.scaling.original_context_length": m.RopeOriginalContext})
	}
	if m.Experts > 0 {
		m.set(keys{"expert_count": m.Experts, "expert_used_count": m.UsedExperts, "expert_feed_forward_length": m.FeedForward})
	}
}
