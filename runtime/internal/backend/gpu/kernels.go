package gpu

import (
	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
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
	slice
	normalize
	normalizeGroups
	multiplyVectors1
	multiplyVectors2
	multiplyVectors4
	multiplyVectors8
	multiplyTensor32
	multiplyTensor64
	multiplyTensor128
	multiplyPlain32
	multiplyPlain64
	multiplyPlain128
	joinProducts
	rotateAndStore
	attendSplit
	attendSplitQ8
	joinSplits
	attendPlain
	attendTensor64
	attendTensor128
	attendTensor256
	route
	sortChoices
	scatterRows
	mixExperts
	convolve
	keepLastRows
	deltaRule128
	deltaRule512
	selectiveScan
	concat
	scatterHeads
	gatherHeads
	kernelCount
)

// kernelTable gives each kernel's name, and a nil pointer to its argument.
var kernelTable = [kernelCount]struct {
	name     string
	argument any
}{
	describe:          {"describe", (*describeArgs)(nil)},
	sweep:             {"sweep", (*sweepArgs)(nil)},
	repack:            {"repack", (*repackArgs)(nil)},
	embed:             {"embed", (*embedArgs)(nil)},
	combine:           {"combine", (*combineArgs)(nil)},
	slice:             {"slice", (*sliceArgs)(nil)},
	normalize:         {"normalize", (*normalizeArgs)(nil)},
	normalizeGroups:   {"normalize_groups", (*normalizeArgs)(nil)},
	multiplyVectors1:  {"multiply_vectors_1", (*productArgs)(nil)},
	multiplyVectors2:  {"multiply_vectors_2", (*productArgs)(nil)},
	multiplyVectors4:  {"multiply_vectors_4", (*productArgs)(nil)},
	multiplyVectors8:  {"multiply_vectors_8", (*productArgs)(nil)},
	multiplyTensor32:  {"multiply_tensor_32", (*productArgs)(nil)},
	multiplyTensor64:  {"multiply_tensor_64", (*productArgs)(nil)},
	multiplyTensor128: {"multiply_tensor_128", (*productArgs)(nil)},
	multiplyPlain32:   {"multiply_plain_32", (*productArgs)(nil)},
	multiplyPlain64:   {"multiply_plain_64", (*productArgs)(nil)},
	multiplyPlain128:  {"multiply_plain_128", (*productArgs)(nil)},
	joinProducts:      {"join_products", (*productArgs)(nil)},
	rotateAndStore:    {"rotate_and_store", (*rotateArgs)(nil)},
	attendSplit:       {"attend_split", (*attendArgs)(nil)},
	attendSplitQ8:     {"attend_split_q8", (*attendArgs)(nil)},
	joinSplits:        {"join_splits", (*attendArgs)(nil)},
	attendPlain:       {"attend_plain", (*attendArgs)(nil)},
	attendTensor64:    {"attend_tensor_64", (*attendArgs)(nil)},
	attendTensor128:   {"attend_tensor_128", (*attendArgs)(nil)},
	attendTensor256:   {"attend_tensor_256", (*attendArgs)(nil)},
	route:             {"route", (*mixtureArgs)(nil)},
	sortChoices:       {"sort_choices", (*mixtureArgs)(nil)},
	scatterRows:       {"scatter_rows", (*mixtureArgs)(nil)},
	mixExperts:        {"mix_experts", (*mixtureArgs)(nil)},
	convolve:          {"convolve", (*convolveArgs)(nil)},
	keepLastRows:      {"keep_last_rows", (*convolveArgs)(nil)},
	deltaRule128:      {"delta_rule_128", (*deltaArgs)(nil)},
	deltaRule512:      {"delta_rule_512", (*deltaArgs)(nil)},
	selectiveScan:     {"selective_scan", (*scanArgs)(nil)},
	concat:            {"concat", (*concatArgs)(nil)},
	scatterHeads:      {"scatter_heads", (*headsArgs)(nil)},
	gatherHeads:       {"gather_heads", (*headsArgs)(nil)},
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

type operandArgs struct {
	codes, scales address
	kind          quant.Type
	rows          int32
}

// refinedBytes is REFINED_BYTES of kernels/vulkan/operand.glsl.
const refinedBytes quant.Type = 9

type outputArgs struct {
	floats        address
	operand       operandArgs
	width, stride int32
}

type embedArgs struct {
	tiles, rows, out  address
	kind              quant.Type
	slabs, stride, by int32
}

type operation int32

const (
	operationCopy operation = iota
	operationActivate
	operationAdd
	operationScale
	operationGate
	operationClamp
	operationMask
	operationXIELU
)

type combineArgs struct {
	first, second, sources  address
	out                     outputArgs
	operation               operation
	secondWidth, activation int32
	constants               [3]float32
}

type sliceArgs struct {
	in                          address
	out                         outputArgs
	inWidth, start, run, stride int32
}

type concatArgs struct {
	first, second    address
	out              outputArgs
	heads, firstHead int32
}

type headsArgs struct {
	in, shares               address
	out                      outputArgs
	heads, rows, shareTokens int32
}

type normalizeArgs struct {
	in, gain, bias address
	out            outputArgs
	epsilon        float32
	group, center  int32
}

type matrixArgs struct {
	tiles, bias, scales address
	out                 outputArgs
	kind                quant.Type
	firstBlock          int32
}

type productArgs struct {
	matrices                    [3]matrixArgs
	in                          operandArgs
	residual, shares, splitSums address
	slabs, splitSlabs           int32
	gated, activation, pairs    int32
}

type cacheArgs struct {
	pages                    address
	heads, headBytes         int32
	widths, quantized, steps [2]int32
	valuesStart              int32
}

type rotationArgs struct {
	in, frequencies, axes                              address
	scale, growth                                      float32
	period, pairs, halves, headWidth, width, axisCount int32
}

type rotateArgs struct {
	queries, keys     rotationArgs
	values, out, rows address
	cache             cacheArgs
	group             int32
}

type attendArgs struct {
	queries, runs, pageTable, sinks address
	distanceBias                    address
	splitSums, splitScores          address
	cache                           cacheArgs
	out                             outputArgs
	scale                           float32
	group, window, bidirectional    int32
	runRows, splits                 int32
	cap                             float32
	reach                           int32
}

type routerArgs struct {
	scores, bias                           address
	sigmoid, normalize, groups, usedGroups int32
	scale                                  float32
}

type mixtureArgs struct {
	router                    routerArgs
	routes                    address
	in, rows, choices, shares address
	out                       outputArgs
	rowCount, experts, used   int32
	shareCount, shareTokens   int32
}

type convolveArgs struct {
	in, weights, bias, out, state, rows, spans address
	width, taps, activation                    int32
}

type deltaArgs struct {
	in, alpha, beta, decay, decayBias   address
	out, state, spans                   address
	heads, keyHeads, headWidth, grouped int32
	epsilon                             float32
}

type scanArgs struct {
	in, dt, decay, stepBias, skip       address
	out, state, spans                   address
	heads, headWidth, groups, stateSize int32
}

// Only kernels look into these.
type (
	choiceEntry [3]int32
	shareEntry  [3]int32
)

// A pageEntry has a page of each group of caches.
type pageEntry [2]int32

type rowEntry struct {
	token    int32
	position op.Position
	slots    [len(pageEntry{})]int32
	span     int32
}

type spanEntry struct {
	firstRow, rows, from, to, snapshotCount int32
	snapshots                               [backend.MaxSnapshots]int32
}

type runEntry struct{ firstRow, rows, position, wholeEnd, pages int32 }

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
