package gpu

import (
	"mkbundle/gpu/driver"
	"mkbundle/internal/quant"
)

// This file mirrors the kernels' arguments, field for field. Their meaning is
// given beside the structs of the same names in kernels/cuda.

type kernel int

const (
	describe kernel = iota
	sweep
	repack
	embed
	combine
	normalize
	normalizeGroups
	multiplyVectors1
	multiplyVectors2
	multiplyVectors4
	multiplyVectors8
	multiplyTensor
	multiplyPlain
	rotateAndStore
	attendSplit
	joinSplits
	attendPlain
	attendTensor64
	attendTensor128
	attendTensor256
	kernelCount
)

// kernelTable gives each kernel's name, and a nil pointer to its argument.
var kernelTable = [kernelCount]struct {
	name     string
	argument any
}{
	describe:         {"describe", (*describeArgs)(nil)},
	sweep:            {"sweep", (*sweepArgs)(nil)},
	repack:           {"repack", (*repackArgs)(nil)},
	embed:            {"embed", (*embedArgs)(nil)},
	combine:          {"combine", (*combineArgs)(nil)},
	normalize:        {"normalize", (*normalizeArgs)(nil)},
	normalizeGroups:  {"normalize_groups", (*normalizeArgs)(nil)},
	multiplyVectors1: {"multiply_vectors_1", (*productArgs)(nil)},
	multiplyVectors2: {"multiply_vectors_2", (*productArgs)(nil)},
	multiplyVectors4: {"multiply_vectors_4", (*productArgs)(nil)},
	multiplyVectors8: {"multiply_vectors_8", (*productArgs)(nil)},
	multiplyTensor:   {"multiply_tensor", (*productArgs)(nil)},
	multiplyPlain:    {"multiply_plain", (*productArgs)(nil)},
	rotateAndStore:   {"rotate_and_store", (*rotateArgs)(nil)},
	attendSplit:      {"attend_split", (*attendArgs)(nil)},
	joinSplits:       {"join_splits", (*attendArgs)(nil)},
	attendPlain:      {"attend_plain", (*attendArgs)(nil)},
	attendTensor64:   {"attend_tensor_64", (*attendArgs)(nil)},
	attendTensor128:  {"attend_tensor_128", (*attendArgs)(nil)},
	attendTensor256:  {"attend_tensor_256", (*attendArgs)(nil)},
}

type address = driver.Address

type typeSet uint64

func (s typeSet) has(t quant.Type) bool { return s>>t&1 != 0 }

type features struct {
	types, tensorTypes              typeSet
	tensorCores, overlappedLaunches int32
}

type describeArgs struct{ out address }

type sweepArgs struct {
	memory address
	write  int32
}

type repackArgs struct {
	blocks, tiles         address
	kind                  quant.Type
	rows, rowBytes, slabs int32
}

type imageArgs struct {
	codes, scales address
	kind          quant.Type
	rows          int32
}

type outputArgs struct {
	floats        address
	image         imageArgs
	width, stride int32
}

type embedArgs struct {
	tiles, rows, out address
	kind             quant.Type
	slabs, stride    int32
}

type operation int32

const (
	operationCopy operation = iota
	operationAdd
	operationGate
)

type combineArgs struct {
	first, second, sources address
	out                    outputArgs
	operation              operation
}

type normalizeArgs struct {
	in, gain address
	out      outputArgs
	epsilon  float32
	group    int32
}

type matrixArgs struct {
	tiles, bias address
	out         outputArgs
	kind        quant.Type
	firstBlock  int32
}

type productArgs struct {
	matrices            [3]matrixArgs
	in                  imageArgs
	residual            address
	slabs, gated, pairs int32
}

type cacheArgs struct {
	pages            address
	heads, headWidth int32
}

type rotationArgs struct {
	in, frequencies                         address
	scale                                   float32
	pairs, halves, headWidth, width, stride int32
}

type rotateArgs struct {
	queries, keys     rotationArgs
	values, out, rows address
	cache             cacheArgs
}

type attendArgs struct {
	queries, runs, pageTable, sinks      address
	splitSums, splitScores               address
	cache                                cacheArgs
	out                                  outputArgs
	scale                                float32
	group, window, bidirectional, splits int32
}

type rowEntry struct{ token, position, slot int32 }

type runEntry struct{ firstRow, rows, position, end, pages int32 }

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
