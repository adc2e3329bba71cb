package kernel

import (
	"math"
	"unsafe"

	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// outlierRMS is how many times a row's root mean square makes an outlier. Few of a
// model's channels ever pass it, where a lower one would let any channel have its turn.
const outlierRMS = 4

// TakeOutliers moves the largest of them out of x, and leaves zeros.
func (s *Set) TakeOutliers(x []float32) (o layout.Outliers) {
	const last = layout.MostOutliers - 1
	// Without their signs, floats are in the order of their bits.
	magnitude := func(v float32) uint32 { return math.Float32bits(v) << 1 }
	limit := magnitude(float32(outlierRMS * math.Sqrt(s.SumSquares(x)/float64(len(x)))))
	words := unsafe.Slice((*uint32)(unsafe.Pointer(&x[0])), len(x))
	for at := firstAbove(words, 0, limit); at < len(x); at = firstAbove(words, at+1, limit) {
		i := last
		for ; i > 0 && magnitude(x[at]) > magnitude(o.Values[i-1]); i-- {
			o.Places[i], o.Values[i] = o.Places[i-1], o.Values[i-1]
		}
		o.Places[i], o.Values[i] = int32(at), x[at]
		limit = max(limit, magnitude(o.Values[last]))
	}
	for i, at := range o.Places {
		if o.Values[i] != 0 {
			x[at] = 0
		}
	}
	return o
}

func firstAbove(words []uint32, at int, limit uint32) int {
	for rest := words[at:]; len(rest) >= 4 && rest[0]<<1 <= limit && rest[1]<<1 <= limit && rest[2]<<1 <= limit && rest[3]<<1 <= limit; rest = rest[4:] {
		at += 4
	}
	for at < len(words) && words[at]<<1 <= limit {
		at++
	}
	return at
}

// AddOutliers adds to each token's row of y its outliers, times the rows of the table that their
// places name. The rows have table.Stride values, a multiple of RowUnit, and places are not checked.
func (s *Set) AddOutliers(y, table Rows, outliers []layout.Outliers) {
	s.floats.addOutliers(y.first(len(outliers), table.Stride), 4*y.Stride, table.first(1, table.Stride), table.Stride, &outliers[0], len(outliers))
}

// FromHalves widens F16, in a multiple of RowUnit.
func (s *Set) FromHalves(y []float32, x []uint16) {
	s.floats.fromHalves(&y[0], (*byte)(unsafe.Pointer(first(x, len(y)))), len(y))
}
