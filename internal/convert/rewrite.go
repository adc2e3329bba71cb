package convert

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"mkbundle/internal/dialect"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// A Base is a GGUF model that is to be quantized, or merged with adapters.
type Base struct {
	Label string // in messages
	Head  []byte // the header, and perhaps more
	Size  int64
	// Write streams the file. It is called again if a tensor is needed twice.
	Write func(io.Writer) error
}

// NewRewrite plans a GGUF file like the base, with the adapters merged, in the mix
// of one of Types. If that is nil, only what the adapters change gets another type.
func NewRewrite(base Base, mix *quant.Type, adapters []*Adapter) (*Plan, error) {
	file, err := gguf.ParseHeader(base.Head, base.Size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", base.Label, err)
	}
	p := &Plan{label: base.Label, base: &replay{write: base.Write}}
	input := &shard{label: base.Label, data: p.base, inOrder: true}
	for i, t := range file.Tensors {
		t.Data, t.Name = nil, strings.Clone(t.Name) // The plan outlives the head.
		p.tensors = append(p.tensors, tensor{Tensor: t, traits: ggufTraits(t), origin: origin{shard: input, name: t.Name, kind: t.Type, offset: file.Offset(i)}})
	}
	slices.SortStableFunc(p.tensors, func(a, b tensor) int { return cmp.Compare(a.offset, b.offset) })
	m := merger{p, file.Metadata, ggufCounterparts(file)}
	if err := m.merge(adapters); err != nil {
		return nil, err
	}
	if mix != nil {
		err = p.requantize(*mix, file.Metadata)
	} else {
		err = p.widenMerged()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", base.Label, err)
	}
	return p, p.place(file.Metadata)
}

// ggufTraits marks the matrices that llama-quantize leaves alone, and those that no
// runtime of this program reads.
func ggufTraits(t gguf.Tensor) traits {
	has := func(part string) bool { return strings.Contains(t.Name, part) }
	small := []string{"_norm.", "ffn_gate_inp", "position_embd", "token_types", "ssm_conv1d", "shortconv.conv", "cls.output"}
	return traits{
		exact:    !strings.HasSuffix(t.Name, ".weight") || slices.ContainsFunc(small, has) || dialect.IsBesideText(t) || isMXFP4Experts(t.Name, t.Type),
		delicate: has("per_layer_model_proj") || t.Name == "cls.weight",
	}
}

func (p *Plan) requantize(mix quant.Type, metadata gguf.Metadata) error {
	for _, t := range p.tensors {
		if isPrecise := slices.Contains([]quant.Type{quant.F32, quant.F16, quant.BF16, quant.Q8_0}, t.kind); t.isMixed() && !isPrecise {
			return fmt.Errorf("tensor %.80q is %s, and quantizing it again would lose much; --quant takes safetensors, or a GGUF file in F32, F16, BF16 or Q8_0", t.Name, t.kind)
		}
	}
	metadata["general.quantization_version"] = uint32(2)
	chooseTypes(p.tensors, mix, metadata)
	return nil
}

// widenMerged gives more bits to the quantized matrices that adapters change. In
// their own type, most weights would round back to what they were.
func (p *Plan) widenMerged() error {
	widened := map[string]bool{}
	for i := range p.tensors {
		switch t := &p.tensors[i]; {
		case len(t.products) == 0 && !t.replaced:
		case !t.kind.Supported():
			return fmt.Errorf("tensor %.80q has the unsupported type %s", t.Name, t.kind)
		case t.Type == quant.Q8_0 || t.Type == quant.F8_E4M3:
			t.Type, widened["F16"] = quant.F16, true
		case t.Type.Quantized():
			t.Type, widened["Q8_0"] = quant.Q8_0, true
		}
	}
	if len(widened) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("The matrices that the adapter changes become %s, since in %s's own types it would be lost to rounding",
			strings.Join(sortedKeys(widened), " or "), p.label))
	}
	return nil
}

// A replay reads a file that can only be streamed, and starts it again to go back.
type replay struct {
	write  func(io.Writer) error
	pipe   *io.PipeReader
	ended  chan struct{}
	offset int64
}

func (r *replay) ReadAt(data []byte, offset int64) (int, error) {
	if r.pipe == nil || offset < r.offset {
		r.close()
		reader, writer := io.Pipe()
		r.pipe, r.ended, r.offset = reader, make(chan struct{}), 0
		go func() {
			defer close(r.ended)
			writer.CloseWithError(r.write(writer))
		}()
	}
	if _, err := io.CopyN(io.Discard, r.pipe, offset-r.offset); err != nil {
		return 0, err
	}
	r.offset = offset + int64(len(data))
	return io.ReadFull(r.pipe, data)
}

// close returns when the stream has stopped.
func (r *replay) close() {
	if r.pipe != nil {
		r.pipe.Close()
		<-r.ended
		r.pipe = nil
	}
}
