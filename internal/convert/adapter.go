package convert

import (
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

// An Adapter is a LoRA adapter whose headers have been read.
type Adapter struct {
	shard      *shard
	smallFiles []string
	changes    []change
	// architecture is set in a GGUF adapter, whose names and rows are those of a GGUF
	// model. The others have those of transformers.
	architecture string
	templates    gguf.Metadata // the chat templates that were saved with it
}

// A change is what an adapter does to one tensor: it adds scale·left·right, or
// puts a whole tensor in its place.
type change struct {
	target      string
	left, right factor
	scale       float32
	whole       *factor
	// isBase marks a whole tensor that is the base model's own, on which the product is added.
	isBase bool
}

// A factor is a tensor of an adapter.
type factor struct {
	origin
	shape      []int // outermost first, as stored
	transposed bool
}

func (f factor) dimensions() (rows, columns int) {
	if f.transposed {
		return f.shape[1], f.shape[0]
	}
	return f.shape[0], f.shape[1]
}

func (c change) rank() int {
	_, rank := c.left.dimensions()
	return rank
}

// pairs collects the A and B of each target.
type pairs map[string]*[2]*factor

func (p pairs) add(target string, isB bool, f factor) {
	if p[target] == nil {
		p[target] = new([2]*factor)
	}
	if isB {
		p[target][1] = &f
	} else {
		p[target][0] = &f
	}
}

// matrices returns a target's A and B.
func (p pairs) matrices(target string) (a, b factor, err error) {
	for _, f := range p[target] {
		switch {
		case f == nil:
			return a, b, fmt.Errorf("%.80q has only one of its two matrices; the file is incomplete", target)
		case len(f.shape) != 2 || slices.Contains(f.shape, 0):
			return a, b, fmt.Errorf("tensor %.120q has the shape %.80s; only matrices can be merged", f.name, fmt.Sprint(f.shape))
		}
	}
	return *p[target][0], *p[target][1], nil
}

// NewGGUFAdapter takes the file of that name in a folder, which starts with
// header and parses as parsed.
func NewGGUFAdapter(folder Folder, name string, header []byte, parsed *gguf.File) (*Adapter, error) {
	a := &Adapter{shard: newShard(folder, name, header)}
	if err := a.readGGUF(parsed); err != nil {
		return nil, fmt.Errorf("%s: %w", a.shard.label, err)
	}
	return a, nil
}

func (a *Adapter) readGGUF(file *gguf.File) error {
	a.architecture, _ = file.Metadata.String("general.architecture")
	switch kind, _ := file.Metadata.String("adapter.type"); {
	case kind != "lora" || a.architecture == "":
		return fmt.Errorf("it is no LoRA adapter: its adapter.type is %.40q", kind)
	case file.Metadata.Has("adapter.alora.invocation_tokens"):
		return fmt.Errorf("adapter.alora.invocation_tokens %s", actsFromAToken)
	}
	found := pairs{}
	for i, t := range file.Tensors {
		target, half, _ := strings.Cut(t.Name, ".lora_")
		if half != "a" && half != "b" {
			return fmt.Errorf("tensor %.80q is no LoRA matrix, and cannot be merged", t.Name)
		} else if !t.Type.Supported() {
			return fmt.Errorf("tensor %.80q has the unsupported type %s", t.Name, t.Type)
		}
		shape := slices.Clone(t.Shape)
		slices.Reverse(shape)
		found.add(target, half == "b", factor{origin: origin{shard: a.shard, name: t.Name, kind: t.Type, offset: file.Offset(i)}, shape: shape})
	}
	alpha, _ := file.Metadata.Float("adapter.lora.alpha")
	for _, target := range sortedKeys(found) {
		down, up, err := found.matrices(target)
		if err != nil {
			return err
		}
		c := change{target: target, left: up, right: down, scale: 1}
		if target == embeddingTensor { // Its A has a row for each token.
			if up.kind.BlockValues() > 1 {
				return fmt.Errorf("tensor %.80q is %s; convert the adapter to F16", up.name, up.kind)
			}
			up.transposed = true
			c.left, c.right = down, up
		}
		if alpha != 0 {
			c.scale = float32(alpha / float64(c.rank()))
		}
		a.changes = append(a.changes, c)
	}
	return nil
}
