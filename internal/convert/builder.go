package convert

import (
	"fmt"
	"slices"

	"mkbundle/internal/gguf"
)

// builder is what a family's function works with: it reads the configuration,
// and lists the keys and tensors of the GGUF file.
type builder struct {
	*mapper
	*config
	files    *reader
	metadata gguf.Metadata
	notes    []string // for the user
	root     string   // starts the names of the language model's tensors
	// firstPosition is the row of a table of positions that the first token gets.
	firstPosition uint32
	// denseShards hold the layers that follow the pooling.
	denseShards []*shard
}

// set adds one of the architecture's keys.
func (b *builder) set(key string, value any) { b.metadata[b.family.name+"."+key] = value }

// become chooses another architecture than the family's, before any key is set.
func (b *builder) become(name string) {
	f := *b.family
	f.name = name
	b.family, b.metadata["general.architecture"] = &f, name
}

// check blames config.json for err, if there is one.
func (b *builder) check(err error) {
	if err != nil {
		b.fail("%s: %w", configFile, err)
	}
}

func (b *builder) notef(format string, arguments ...any) {
	b.notes = append(b.notes, fmt.Sprintf(format, arguments...))
}

func (b *builder) require(holds bool, format string, arguments ...any) {
	if !holds {
		b.check(fmt.Errorf(format, arguments...))
	}
}

// read decodes the keys of config.json that only one family has.
func (b *builder) read(value any) { b.check(decodeJSON(b.text, value)) }

func (b *builder) requireActivation(given string, supported ...string) {
	b.require(slices.Contains(supported, given), "the activation %.40q is not supported; %s uses %s", given, b.family.name, supported[0])
}

func (b *builder) requireLayerTypes(known ...string) {
	for _, kind := range b.LayerTypes {
		b.require(slices.Contains(known, kind), "layers of the type %.40q are not supported in %s", kind, b.family.name)
	}
}

// findRoot takes the first prefix under which there is the given tensor.
func (b *builder) findRoot(tensor string, prefixes ...string) {
	b.root = prefixes[max(slices.IndexFunc(prefixes, func(prefix string) bool { return b.has(prefix + tensor) }), 0)]
}

func (b *builder) describeSizes() {
	b.set("block_count", b.Layers)
	b.set("context_length", b.Context)
	b.set("embedding_length", b.Width)
	if b.FeedForward > 0 { // Experts have a width of their own.
		b.set("feed_forward_length", b.FeedForward)
	}
	b.set("attention.head_count", b.Heads)
}

func (b *builder) describeHeadWidth(width uint32, suffix string) {
	b.set("attention.key_length"+suffix, width)
	b.set("attention.value_length"+suffix, width)
}

// describeUnusualHeadWidth is for families whose heads mostly divide the width among them.
func (b *builder) describeUnusualHeadWidth() {
	if b.HeadWidth*b.Heads != b.Width {
		b.describeHeadWidth(b.HeadWidth, "")
	}
}

// layer names the tensors of one block, relative to it on both sides.
type layer struct {
	*builder
	index    int
	to, from string
}

// layers takes the blocks' name in transformers.
func (b *builder) layers(name string) []layer {
	layers := make([]layer, b.Layers)
	for i := range layers {
		layers[i] = b.layer(name, i)
	}
	return layers
}

func (b *builder) layer(name string, index int) layer {
	return layer{b, index, fmt.Sprintf("blk.%d.", index), fmt.Sprintf("%s%s.%d.", b.root, name, index)}
}

// within goes down into one of the block's modules in transformers.
func (l layer) within(module string) layer {
	l.from += module
	return l
}

// either returns the usual name of a module, unless the block has one with the other.
func (l layer) either(usual, other string) string {
	if l.has(l.from + other + ".weight") {
		return other
	}
	return usual
}

func (l layer) add(name, source string, t traits, shape ...uint32) {
	l.mapper.add(l.to+name, l.from+source, t, shape...)
}

func (l layer) module(name, source string, t traits, shape ...uint32) {
	l.mapper.module(l.to+name, l.from+source, t, shape...)
}
