package bundler

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"slices"

	"mkbundle/internal/mmap"
)

// pieces stand for their concatenation, which spares a copy of the runtimes.
type pieces [][]byte

func (p pieces) size() (size int64) {
	for _, piece := range p {
		size += int64(len(piece))
	}
	return size
}

// slice returns the bytes from start to end.
func (p pieces) slice(start, end int64) (part pieces) {
	for _, piece := range p {
		size := int64(len(piece))
		if start < size && end > 0 {
			part = append(part, piece[max(start, 0):min(end, size)])
		}
		start, end = start-size, end-size
	}
	return part
}

// with returns the pieces with data in the place of the bytes at an offset.
func (p pieces) with(offset int64, data []byte) pieces {
	return slices.Concat(p.slice(0, offset), pieces{data}, p.slice(offset+int64(len(data)), p.size()))
}

// writeTo leaves no mapped piece in memory.
func (p pieces) writeTo(w io.Writer) error {
	for _, piece := range p {
		if err := mmap.Copy(w, piece); err != nil {
			return err
		}
	}
	return nil
}

// sum adds the pieces to a hash, and returns its value.
func (p pieces) sum(h hash.Hash) []byte {
	_ = p.writeTo(h) // A hash takes all.
	return h.Sum(nil)
}

func digestOf(data ...[]byte) Digest {
	return Digest{Size: pieces(data).size(), SHA256: hex.EncodeToString(pieces(data).sum(sha256.New()))}
}
