// Package safetensors reads the header of a safetensors file: eight bytes of
// length, then JSON that says where each tensor's data is.
package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/internal/sniff"
	"mkbundle/internal/units"
)

// maxHeaderBytes is the format's own limit.
const maxHeaderBytes = 100_000_000

// Tensor is an entry of the header.
type Tensor struct {
	Name   string
	DType  string // such as "BF16"
	Shape  []int  // outermost first
	Offset int64  // from the start of the file
	Size   int64  // in bytes; it matches Shape if Type is known
}

// Type returns the type of a tensor of F32, F16 or BF16.
func (t Tensor) Type() (quant.Type, bool) {
	for _, float := range []quant.Type{quant.F32, quant.F16, quant.BF16} {
		if t.DType == float.String() {
			return float, true
		}
	}
	return 0, false
}

// HeaderSize says how many bytes Parse needs of a file of the given size, from
// its first bytes: at least nine, and a few dozen for a good error message.
func HeaderSize(head []byte, size int64) (int, error) {
	if len(head) < 9 {
		return 0, fmt.Errorf("the file has only %s; download it again", units.Bytes(size))
	}
	length := binary.LittleEndian.Uint64(head)
	if length > maxHeaderBytes || head[8] != '{' {
		return 0, sniff.Mistake(head, "safetensors")
	}
	if int64(length) > size-8 {
		return 0, fmt.Errorf("the header runs past the end of the file (%s); the download is incomplete", units.Bytes(size))
	}
	return 8 + int(length), nil
}

// Parse lists the tensors, by offset, of a file of the given size that starts
// with head. They all lie within the file, and apart.
func Parse(head []byte, size int64) ([]Tensor, error) {
	start, err := HeaderSize(head, size)
	if err != nil {
		return nil, err
	}
	if start > len(head) {
		return nil, fmt.Errorf("only %d bytes of the header's %d could be read", len(head), start)
	}
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(head[8:start], &entries); err != nil {
		return nil, fmt.Errorf("the header is damaged: %w", err)
	}
	delete(entries, "__metadata__")
	tensors := make([]Tensor, 0, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		tensor, ok := parseEntry(name, entries[name], int64(start))
		if !ok {
			return nil, fmt.Errorf("tensor %.80q has an impossible shape or position; the file is damaged", name)
		}
		tensors = append(tensors, tensor)
	}
	slices.SortStableFunc(tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
	})
	var last Tensor
	for _, tensor := range tensors {
		if tensor.Offset < last.Offset+last.Size {
			return nil, fmt.Errorf("tensors %.80q and %.80q overlap; the file is damaged", last.Name, tensor.Name)
		}
		last = tensor
	}
	if excess := last.Offset + last.Size - size; excess > 0 {
		return nil, fmt.Errorf("tensor %.80q ends %s past the end of the file; the download is incomplete", last.Name, units.Bytes(excess))
	}
	return tensors, nil
}

func parseEntry(name string, text []byte, dataStart int64) (Tensor, bool) {
	const largest = math.MaxInt >> 8 // Leaves room for element sizes and offsets.
	var entry struct {
		DType   string  `json:"dtype"`
		Shape   []int   `json:"shape"`
		Offsets []int64 `json:"data_offsets"`
	}
	if json.Unmarshal(text, &entry) != nil || len(entry.Offsets) != 2 {
		return Tensor{}, false
	}
	begin, end := entry.Offsets[0], entry.Offsets[1]
	if begin < 0 || end < begin || end > largest {
		return Tensor{}, false
	}
	values := 1
	for _, length := range entry.Shape {
		if length < 0 || length > largest/max(values, 1) {
			return Tensor{}, false
		}
		values *= length
	}
	tensor := Tensor{Name: name, DType: entry.DType, Shape: entry.Shape, Offset: dataStart + begin, Size: end - begin}
	float, known := tensor.Type()
	return tensor, !known || int64(float.RowBytes(values)) == tensor.Size
}
