// Package layout holds the sizes and offsets on which the generated kernels and
// the Go code around them must agree.
package layout

// Activations are rounded to codes from -127 to 127 and kept in records. Tokens
// are grouped in tiles, and a tile holds, for each block along the row, the
// record of each of its tokens, so that a kernel reads one stream.
const (
	// TileTokens is the number of tokens in every tile but the last.
	TileTokens = 4
	// MaxCode is the largest magnitude of an activation's code.
	MaxCode = 127
)

// A block record serves the weight types with a scale for each 32 values, or for a multiple
// of 32. A half-block record serves NVFP4, which has one for each 16. Both have four
// numbers more, whose places count from the end of the codes.
const (
	BlockValues     = 32
	BlockBytes      = 48
	HalfBlockValues = 16
	HalfBlockBytes  = 32

	BlockScale = 0 // float32
	// BlockOffset holds, as a float32, -BlockCenter * scale * the sum of the
	// codes: what Q4_0 must add for keeping its weights unsigned.
	BlockOffset = 4
	BlockCenter = 8
	// BlockByteOffset is the same for weights that are whole bytes, whose center is ByteCenter.
	BlockByteOffset = 8
	ByteCenter      = 128
	// BlockByteSum holds, as an int32, ByteCenter times the sum of the codes.
	BlockByteSum = 12
)

// A coarse record is a block record whose codes are small enough for whole bytes of weights to be
// multiplied and summed in int16. The magnitudes of two neighbours add up to at most MaxCode+1, and
// those that meet in one sum, the same two of every four among 16, to at most 2*MaxCode+1. That costs
// normal data most of a bit. In place of offsets it has centers, as a super record has, for ByteCenter.
const (
	CoarseCenters = 4 // 4 int16
)

// A super record serves the weight types with blocks of 256.
const (
	SuperValues = 256
	SuperSums16 = 256 // 16 int16: the sum of each 16 codes
	SuperSums32 = 288 // 8 int16: the sum of each 32 codes
	SuperScale  = 304 // float32
	// SuperCenters has two int16 for each 16 codes: -SuperCenter times the sum of the
	// first two of every four codes, and of the other two.
	SuperCenters = 308
	SuperBytes   = 372
	SuperCenter  = 32
)

// A graded record is a super record in which each 32 codes count 2^shift times, so that one large
// value coarsens only those. Its sums include the shifts, and its centers do not.
const (
	GradedShifts = SuperBytes // 8 int32
	GradedBytes  = GradedShifts + 8*4
	// MaxShift is the most that leaves the sums within int16, and Q6_K's totals within int32.
	MaxShift = 3
)

// MostStreams is the number of sequential streams that a core's prefetcher follows.
const MostStreams = 16

// FloatRows is the number of weight rows that a float kernel takes at once.
const FloatRows = 4

// Attention works on F16 matrices that are Columns wide: a page of keys is
// [head width][Columns positions], and one of values [Columns positions][Columns]
// for each Columns of the head's width.
const (
	Columns = 32
	// Segment is the number of positions in one softmax.
	Segment = 256
	// HeadStride is the distance, in floats, between the queries or results of
	// a group. It is no power of two, which would crowd a few cache sets.
	HeadStride = 576 + 16
)

// A Curve is any activation, and what it gates. With g = min(x*Input, Limit):
//
//	y = ((g*Slope + Height) / (1 + 2^(g*Linear + g³*Cubic)) + Base) * (clamp(up) + UpLift)
//
// Higher adds the terms for g⁵, g⁷ and g⁹ to that power.
type Curve struct {
	Input, Limit                float32
	Linear, Cubic               float32
	Slope, Height, Base         float32
	UpLowest, UpHighest, UpLift float32
	Higher                      [3]float32
}

// MostOutliers is how many of a token's activations may be multiplied apart, in floats.
const MostOutliers = 4

// Outliers are activations with their places, the largest first. Those that a token lacks are zero.
type Outliers struct {
	Places [MostOutliers]int32
	Values [MostOutliers]float32
}

// A Column says where a block keeps one of its weights, which is
//
//	scale*SubScale*Code + minimum*SubMinimum*MinimumSign
//
// Scale and Minimum are the places of those two F16, and a Minimum of zero is none.
type Column struct {
	Scale, Minimum             int32
	MinimumSign                float32
	Code, SubScale, SubMinimum Factor
}

// A Factor is Start plus its runs of bits.
type Factor struct {
	Start int32
	Runs  [2]Run
}

// A Run is ((the 16 bits at Place << Left >> 16) & Mask) ^ Flip. One with no Mask is not read.
type Run struct{ Place, Left, Mask, Flip int32 }
