package gguf

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/internal/sniff"
	"mkbundle/internal/units"
)

// Far above any real model, and low enough to allocate for.
const (
	maxKeys    = 1 << 16
	maxTensors = 1 << 16
)

// Parse reads a GGUF file of version 2 or 3. It copies no strings and no
// weights, and touches only the header.
func Parse(data []byte) (*File, error) { return ParseHeader(data, int64(len(data))) }

// ParseHeader is Parse for a file of the given size of which only the first
// bytes are at hand. Tensors that lie beyond them have nil Data.
func ParseHeader(head []byte, size int64) (*File, error) {
	size = max(size, int64(len(head)))
	c := &cursor{data: head[:min(len(head), MaxHeaderBytes)], size: size}
	tensorCount, keyCount, err := readPreamble(c)
	if err != nil {
		return nil, err
	}
	metadata, err := readMetadata(c, keyCount)
	if err != nil {
		return nil, err
	}
	alignment, err := metadata.alignment()
	if err != nil {
		return nil, err
	}
	tensors, extents, err := readTensors(c, tensorCount)
	if err != nil {
		return nil, err
	}
	start := alignUp(int64(c.offset), alignment)
	offsets := make([]int64, len(extents))
	for i, e := range extents {
		offsets[i] = start + e.offset
	}
	if err := checkExtents(extents, size-start, alignment); err != nil {
		return nil, err
	}
	for _, e := range extents {
		if end := start + e.end(); end <= int64(len(head)) {
			e.tensor.Data = head[start+e.offset : end : end]
		}
	}
	return &File{Metadata: metadata, Tensors: tensors, offsets: offsets}, nil
}

func readPreamble(c *cursor) (tensorCount, keyCount uint64, err error) {
	if c.size == 0 {
		return 0, 0, errors.New("the file is empty; download it again")
	}
	if start := string(c.data[:min(len(c.data), len(magic))]); start != magic[:len(start)] {
		return 0, 0, sniff.Mistake(c.data, "GGUF")
	}
	c.take(uint64(len(magic)), 1)
	switch version := c.uint32(); {
	case c.err != nil:
	case version == 1:
		c.fail("GGUF version 1 is obsolete; convert the model again")
	case bits.ReverseBytes32(version) <= 3 && version != 0:
		c.fail("this GGUF file is big-endian; download the usual little-endian one")
	case version != 2 && version != 3:
		c.fail("GGUF version %d is not supported, only 2 and 3; the file is damaged or needs a newer mkbundle", version)
	}
	tensorCount, keyCount = c.uint64(), c.uint64()
	if tensorCount > maxTensors {
		c.fail("the header claims %d tensors, over the limit of %d; the file is damaged", tensorCount, maxTensors)
	}
	if keyCount > maxKeys {
		c.fail("the header claims %d metadata keys, over the limit of %d; the file is damaged", keyCount, maxKeys)
	}
	return tensorCount, keyCount, c.err
}

func readMetadata(c *cursor, count uint64) (Metadata, error) {
	metadata := Metadata{}
	for range count {
		key := c.string()
		if c.err != nil {
			return nil, c.err
		}
		if metadata.Has(key) {
			return nil, fmt.Errorf("metadata key %s appears twice; the file is damaged", printable(key))
		}
		if metadata[key] = c.value(); c.err != nil {
			return nil, fmt.Errorf("metadata key %s: %w", printable(key), c.err)
		}
	}
	return metadata, nil
}

// extent is where a tensor claims to be, from the start of the data.
type extent struct {
	tensor *Tensor
	offset int64
}

func (e extent) end() int64 { return e.offset + int64(e.tensor.Bytes()) }

func readTensors(c *cursor, count uint64) ([]Tensor, []extent, error) {
	const smallestEntry = 8 + 4 + 4 + 8
	if !c.holds(count, smallestEntry) {
		return nil, nil, c.err
	}
	tensors, extents := make([]Tensor, count), make([]extent, count)
	seen := make(map[string]bool, count)
	for i := range tensors {
		tensor := &tensors[i]
		tensor.Name = c.string()
		dimensions := c.uint32()
		if dimensions > maxDimensions {
			c.fail("tensor %s has %d dimensions; the file is damaged", printable(tensor.Name), dimensions)
		}
		for _, length := range numbers[int64](c, uint64(dimensions)) {
			tensor.Shape = append(tensor.Shape, int(length))
		}
		if dimensions == 0 {
			tensor.Shape = []int{1} // A scalar.
		}
		tensor.Type = quant.Type(c.uint32())
		offset := c.uint64()
		if offset >= 1<<62 {
			c.fail("tensor %s starts far past the end of the file; the file is damaged", printable(tensor.Name))
		}
		if seen[tensor.Name] {
			c.fail("tensor %s appears twice; the file is damaged", printable(tensor.Name))
		}
		if err := cmp.Or(c.err, tensor.check()); err != nil {
			return nil, nil, err
		}
		seen[tensor.Name] = true
		extents[i] = extent{tensor, int64(offset)}
	}
	return tensors, extents, nil
}

// checkExtents sorts the extents and checks that they are aligned, apart, and
// within the available bytes.
func checkExtents(extents []extent, available, alignment int64) error {
	slices.SortFunc(extents, func(a, b extent) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.end(), b.end()))
	})
	for i, e := range extents {
		if e.offset%alignment != 0 {
			return fmt.Errorf("tensor %s is not aligned to %d bytes; the file is damaged", printable(e.tensor.Name), alignment)
		}
		if i > 0 && e.offset < extents[i-1].end() {
			return fmt.Errorf("tensors %s and %s overlap; the file is damaged", printable(extents[i-1].tensor.Name), printable(e.tensor.Name))
		}
	}
	// The last tensor tells how much is missing.
	if last := len(extents) - 1; last >= 0 && extents[last].end() > available {
		return fmt.Errorf("tensor %s ends %s past the end of the file; the download is incomplete",
			printable(extents[last].tensor.Name), units.Bytes(extents[last].end()-available))
	}
	return nil
}
