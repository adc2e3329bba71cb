package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"mkbundle/internal/quant"
)

// This file looks up the entries of a grid, one for each row of a strip. An entry comes as 32
// bits: byte i has the rank of weight i among the codebook's levels, and in its high nibble that
// of weight 4+i. AVX-512 permutes a small table in registers. Otherwise each entry is a scalar
// load, which beats a gather on AMD's CPUs and on Intel's with the microcode against Downfall.

// levelsOf returns the distinct numbers in a codebook, in ascending order.
func levelsOf(t quant.Type) []int8 {
	values, _ := quant.Codebook(t)
	slices.Sort(values)
	return slices.Compact(values)
}

func entriesOf(t quant.Type) []uint32 {
	values, width := quant.Codebook(t)
	levels, entries := levelsOf(t), make([]uint32, len(values)/width)
	for i, value := range values {
		rank, place := uint32(slices.Index(levels, value)), i%width
		if t == quant.IQ1_S {
			rank *= iq1Step
		}
		entries[i/width] |= rank << (place%4*8 + place/4*4)
	}
	return entries
}

func gridName(t quant.Type) string { return "grid" + weightType{Type: t}.label() }

// gridSource returns the Go file with the tables for scalar loads. IQ1_M uses that of IQ1_S.
func gridSource() []byte {
	var out bytes.Buffer
	out.WriteString(header + "//go:build amd64 || arm64\n\npackage kernel\n")
	for _, t := range []quant.Type{quant.IQ1_S, quant.IQ2_XXS, quant.IQ2_XS, quant.IQ2_S, quant.IQ3_XXS, quant.IQ3_S} {
		fmt.Fprintf(&out, "\nvar %s = [...]uint32{\n", gridName(t))
		for line := range slices.Chunk(entriesOf(t), 8) {
			for _, entry := range line {
				fmt.Fprintf(&out, "0x%08x, ", entry)
			}
			out.WriteString("\n")
		}
		out.WriteString("}\n")
	}
	return out.Bytes()
}

// A lookup returns the entries for a vector of indices in memory. Each 16 bytes
// of that have an index of four rows, and then the next index of each.
type lookup func(indices address) (first, second vec)

// mostPermuted is the largest table that is faster to permute.
const mostPermuted = 512

func (s strip) lookup(t quant.Type) lookup {
	if s.wide() && len(entriesOf(t)) <= mostPermuted {
		return s.permutingLookup(t)
	}
	table, index := s.gpr(), s.gpr()
	s.op("LEAQ", address{symbol: "·" + gridName(t), base: "SB"}, table)
	return func(indices address) (first, second vec) {
		load := func(offset int) vec {
			return s.scatteredWords(func(row int) operand {
				s.op("MOVWLZX", indices.base.at(indices.offset+offset+row/4*16+row%4*2), index)
				return table.indexed(0, index, 4)
			})
		}
		return load(0), load(8)
	}
}

// permutingLookup folds an entry's upper half into the bits that its lower half leaves free.
// Those stay set in both halves of its results.
func (s strip) permutingLookup(t quant.Type) lookup {
	_, width := quant.Codebook(t)
	fold := 16 / width
	var folded []byte
	for _, entry := range entriesOf(t) {
		folded = binary.LittleEndian.AppendUint16(folded, uint16(entry|entry>>16<<fold))
	}
	const entriesInPermute = 64
	return func(at address) (first, second vec) {
		indices := s.load(at)
		mask := func(table []byte) string { return fmt.Sprint("K", bits.Len(uint(len(table)/2/entriesInPermute))-1) }
		for table := folded; len(table) > 2*entriesInPermute; table = table[:len(table)/2] {
			s.op("VPTESTMW", s.int16s(uint16(len(table)/4)), indices, mask(table))
		}
		var search func(table []byte) vec
		search = func(table []byte) vec {
			lower, upper := table[:len(table)/2], table[len(table)/2:]
			if len(lower) == s.bytes {
				v := s.load(s.constant(lower...))
				s.op("VPERMT2W", s.constant(upper...), indices, v)
				return v
			}
			v, other := search(lower), search(upper)
			s.op("VPBLENDMW", other, v, mask(table), v)
			s.free(other)
			return v
		}
		entries := search(folded)
		s.free(indices)
		return s.interleave("WD", entries, s.result("VPSRLW", fold, entries))
	}
}
