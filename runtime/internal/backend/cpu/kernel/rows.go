package kernel

import (
	"math"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// Each function here gives whole vectors to assembly, and does the rest in Go.
// y may be the same memory as an input, except in Rotate and Transpose.

// SumSquares returns the sum of x².
func (s *Set) SumSquares(x []float32) float64 {
	n, squares := s.whole(len(x)), 0.0
	if n > 0 {
		squares = float64(s.floats.sumSquares(&x[0], n))
	}
	for _, v := range x[n:] {
		squares += float64(v) * float64(v)
	}
	return squares
}

// SubtractMean sets y = x - the mean of x. A length that is not whole vectors is left to Go.
func (s *Set) SubtractMean(y, x []float32) {
	if n := len(x); s.whole(n) == n {
		s.floats.subtractMean(first(y, n), &x[0], n, 1/float32(n))
		return
	}
	sum := 0.0
	for _, v := range x {
		sum += float64(v)
	}
	mean := float32(sum / float64(len(x)))
	for i, v := range x {
		y[i] = v - mean
	}
}

// AddBias sets y = y*scale + bias, for each token.
func (s *Set) AddBias(y Rows, tokens int, bias []float32, scale float32) {
	n := s.whole(len(bias))
	if n > 0 {
		s.floats.addBias(y.first(tokens, n), 4*y.Stride, &bias[0], n, tokens, scale)
	}
	for token := 0; token < tokens && n < len(bias); token++ {
		rest := y.From(token, n).Row(0, len(bias)-n)
		s.Blend(rest, rest, bias[n:], scale, 1)
	}
}

// Transpose sets y[col][row] = x[row][col]. They must not overlap.
func (s *Set) Transpose(y, x Rows, rows, cols int) {
	row := 0
	for ; row+4 <= rows && cols%4 == 0 && s.floats != nil; row += 4 {
		s.floats.transposeFours(y.From(0, row).first(cols, 4), 4*y.Stride, x.From(row, 0).first(4, cols), 4*x.Stride, cols)
	}
	for ; row < rows; row++ {
		for col, v := range x.Row(row, cols) {
			y.Data[col*y.Stride+row] = v
		}
	}
}

// Times sets y = x * factor * gain.
func (s *Set) Times(y, x, gain []float32, factor float32) {
	n := s.whole(len(y))
	if n > 0 {
		s.floats.scaleBy(&y[0], first(x, n), first(gain, n), n, factor)
	}
	for i := n; i < len(y); i++ {
		y[i] = x[i] * factor * gain[i]
	}
}

// AddProducts adds u * v to y.
func (s *Set) AddProducts(y, u, v []float32) {
	n := s.whole(len(y))
	if n > 0 {
		s.floats.addProducts(&y[0], first(u, n), first(v, n), n)
	}
	for i := n; i < len(y); i++ {
		y[i] += u[i] * v[i]
	}
}

// Blend sets y = u*uFactor + v*vFactor.
func (s *Set) Blend(y, u, v []float32, uFactor, vFactor float32) {
	n := s.whole(len(y))
	if n > 0 {
		s.floats.blend(&y[0], first(u, n), first(v, n), n, uFactor, vFactor)
	}
	for i := n; i < len(y); i++ {
		y[i] = float32(u[i]*uFactor) + v[i]*vFactor // rounded first, as in the kernel
	}
}

// Add sets y = u + v.
func (s *Set) Add(y, u, v []float32) { s.Blend(y, u, v, 1, 1) }

// Scale sets y = x * factor.
func (s *Set) Scale(y, x []float32, factor float32) { s.Blend(y, x, x, factor, 0) }

// Gate applies a curve. It works on whole vectors, so that a value's result does
// not depend on its place: the slices need capacity up to a multiple of RowUnit.
func (s *Set) Gate(y, x, up []float32, c *layout.Curve) {
	higher := c.Higher != [3]float32{}
	if s.floats != nil {
		gate, n := s.floats.gate, roundUp(len(y), s.floats.lanes)
		if higher {
			gate = s.floats.higherGate
		}
		gate(&y[:n][0], &x[:n][0], &up[:n][0], n, c)
		return
	}
	for i := range y {
		g := min(x[i]*c.Input, c.Limit)
		cubic := c.Cubic
		if square := g * g; higher {
			cubic += ((c.Higher[2]*square+c.Higher[1])*square + c.Higher[0]) * square
		}
		activated := (g*c.Slope+c.Height)/(1+Exp2((g*cubic*g+c.Linear)*g)) + c.Base
		y[i] = activated * (max(c.UpLowest, min(up[i], c.UpHighest)) + c.UpLift)
	}
}

// XIELU computes op.XIELU, on whole vectors as Gate does.
func (s *Set) XIELU(y, x []float32, slope, positive, negative float32) {
	if s.floats != nil {
		n := roundUp(len(y), s.floats.lanes)
		s.floats.xielu(&y[:n][0], &x[:n][0], n, slope, positive, negative)
		return
	}
	for i := range y {
		p, n := max(x[i], 0), min(x[i], 0)
		y[i] = slope*x[i] + positive*p*p + negative*(Exp2(n*math.Log2E)-1-n)
	}
}

// Rotate sets y[i] = x[i]*cos[i] + x[partner of i]*sin[i]. Partners are
// neighbours, or with halves, len(y)/2 apart.
func (s *Set) Rotate(y, x, cos, sin []float32, halves bool) {
	if halves {
		h := len(y) / 2
		s.rotateHalf(y[:h], x, x[h:], cos, sin)
		s.rotateHalf(y[h:], x[h:], x, cos[h:], sin[h:])
		return
	}
	n := s.whole(len(y))
	if n > 0 {
		s.floats.rotateAdjacent(&y[0], first(x, n), first(cos, n), first(sin, n), n)
	}
	for i := n; i < len(y); i++ {
		y[i] = x[i]*cos[i] + x[i^1]*sin[i]
	}
}

func (s *Set) rotateHalf(y, x, partner, cos, sin []float32) {
	n := s.whole(len(y))
	if n > 0 {
		s.floats.rotateHalves(&y[0], first(x, n), first(partner, n), first(cos, n), first(sin, n), n)
	}
	for i := n; i < len(y); i++ {
		y[i] = x[i]*cos[i] + partner[i]*sin[i]
	}
}

// ToHalves rounds x to F16.
func (s *Set) ToHalves(y []uint16, x []float32) {
	n := s.whole(len(x))
	if n > 0 {
		s.floats.toHalves(first(y, n), &x[0], n)
	}
	for i := n; i < len(x); i++ {
		y[i] = quant.ToHalf(x[i])
	}
}
