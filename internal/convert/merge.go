package convert

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

const embeddingTensor, outputTensor = "token_embd.weight", "output.weight"

// A counterpart is the GGUF tensor that stands for one of transformers, and how
// the two differ.
type counterpart struct {
	name string
	traits
}

// merger applies adapters to a plan's tensors.
type merger struct {
	*Plan
	metadata gguf.Metadata
	// counterparts has its keys by shortName, and several for a matrix that GGUF
	// has in parts. It is nil if they are not known.
	counterparts map[string][]counterpart
}

// shortName drops the prefixes of a tensor's name that depend on the class which
// loaded the model, and so differ between a model and its adapter.
func shortName(name string) string {
	for {
		first, rest, _ := strings.Cut(name, ".")
		if first != "model" && first != "language_model" && first != "bert" && first != "transformer" && first != "backbone" {
			return name
		}
		name = rest
	}
}

func (m *merger) merge(adapters []*Adapter) error {
	for _, a := range adapters {
		if err := m.mergeOne(a); err != nil {
			return fmt.Errorf("%s: %w", a.shard.label, err)
		}
		m.shards, m.smallFiles = append(m.shards, a.shard), append(m.smallFiles, a.smallFiles...)
		if template, found := a.templates[templateKey]; found && template != m.metadata[templateKey] {
			maps.DeleteFunc(m.metadata, func(key string, _ any) bool { return strings.HasPrefix(key, templateKey) })
			maps.Copy(m.metadata, a.templates)
			m.Notes = append(m.Notes, fmt.Sprintf("The chat template is the one saved in %s", a.shard.folder))
		}
	}
	return nil
}

func (m *merger) mergeOne(a *Adapter) error {
	switch architecture, _ := m.metadata.String("general.architecture"); {
	case a.architecture != "" && a.architecture != architecture:
		return fmt.Errorf("the adapter is for the architecture %.40q, and the model's is %.40q", a.architecture, architecture)
	case a.architecture == "" && m.counterparts == nil:
		return fmt.Errorf("a PEFT adapter cannot be merged into the architecture %.40q; convert it to a GGUF adapter", architecture)
	}
	merged := 0
	// The base's own tensors come first, since the output may be tied to one of them.
	for _, isBase := range []bool{true, false} {
		for _, c := range a.changes {
			targets, needed := []counterpart{{name: c.target}}, true
			if a.architecture == "" {
				targets, needed = m.counterpartsOf(c.target)
			}
			if c.isBase != isBase || !needed {
				continue
			}
			for _, target := range targets {
				if err := m.apply(c, target); err != nil {
					return err
				}
			}
			merged++
		}
	}
	if merged == 0 {
		return errors.New("it changes no tensor of the language model")
	}
	return nil
}

// counterpartsOf reports false for the parts of a model that are left out of GGUF.
func (m *merger) counterpartsOf(name string) (_ []counterpart, needed bool) {
	name = shortName(name)
	if name == "lm_head.weight" {
		return []counterpart{{name: outputTensor}}, true
	}
	c, found := m.counterparts[name]
	if !found {
		c = []counterpart{{}} // No tensor has that name, so it is refused.
	}
	isIn := func(part string) bool { return strings.HasPrefix(name, part) }
	return c, found || !isVision(name) && !slices.ContainsFunc(audioParts, isIn) && !isIn("mtp.") && !isIn("pooler.")
}

func (m *merger) find(name string) *tensor {
	if i := slices.IndexFunc(m.tensors, func(t tensor) bool { return t.Name == name && t.shard != nil }); i >= 0 {
		return &m.tensors[i]
	}
	return nil
}

func (m *merger) apply(c change, target counterpart) error {
	// A trained embedding or output is no longer the other's twin. An encoder has no output.
	_, isEncoder := m.metadata["tokenizer.ggml.token_type_count"]
	embedding := m.find(embeddingTensor)
	if isTied := embedding != nil && m.find(outputTensor) == nil && !isEncoder; isTied && (target.name == embeddingTensor || target.name == outputTensor) {
		if c.isBase {
			target.name = embeddingTensor
		} else {
			output := *embedding
			output.Name = outputTensor
			m.tensors = append(m.tensors, output)
		}
	}
	t := m.find(target.name)
	if t == nil {
		return fmt.Errorf("it changes %.120q, which the model lacks or which cannot be merged; is it another model's adapter?", c.target)
	}
	shape := slices.Clone(t.Shape)
	slices.Reverse(shape)
	if target.sourceRows > 0 {
		shape[0] = target.sourceRows
	}
	if _, isTransposed := t.view.(*transposition); isTransposed && c.whole != nil {
		return fmt.Errorf("it replaces %.120q, which is stored transposed and takes only low-rank changes", c.target)
	}
	if given := c.shape(); !slices.Equal(given, shape) {
		return fmt.Errorf("it gives %.120q the shape %.80s, and the model's is %v; is it another model's adapter, or does it add tokens?", c.target, fmt.Sprint(given), shape)
	}
	switch {
	case c.left.transposed && target.sourceRow != nil:
		return fmt.Errorf("it takes %.120q for an embedding", c.target)
	case c.whole == nil:
		t.products = append(t.products, product{c, target.traits})
	case t.replaced && c.isBase:
	case t.replaced || len(t.products) > 0 && !c.isBase:
		return fmt.Errorf("it replaces %.120q, which an earlier adapter has changed", c.target)
	default:
		t.origin, t.replaced = c.whole.origin, true
		t.sourceRow, t.sourceColumn, t.adjust = target.sourceRow, target.sourceColumn, target.adjust
	}
	return nil
}

// shape is that of the tensor that the change fits, outermost first. It is nil
// if the two matrices do not fit each other.
func (c change) shape() []int {
	if c.whole != nil {
		return c.whole.shape
	}
	rows, rank := c.left.dimensions()
	if inner, columns := c.right.dimensions(); inner == rank {
		return []int{rows, columns}
	}
	return nil
}
