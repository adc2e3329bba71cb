package kernel

import (
	"math"

	"mkbundle/internal/quant"
)

// Each function here gives whole vectors to assembly, and does the rest in Go.
// y may be the same memory as an input, except in Rotate.

// Norm sets y = x / sqrt(mean(x²) + epsilon) * gain.
func (s *Set) Norm(y, x, gain []float32, epsilon float32) {
	n, squares := s.whole(len(y)), 0.0
	if n > 0 {
		squares = float64(s.floats.sumSquares(first(x, n), n))
	}
	for _, v := range x[n:len(y)] {
		squares += float64(v) * float64(v)
	}
	factor := float32(1 / math.Sqrt(squares/float64(len(y))+float64(epsilon)))
	if n > 0 {
		s.floats.scaleBy(&y[0], &x[0], first(gain, n), n, factor)
	}
	for i := n; i < len(y); i++ {
		y[i] = x[i] * factor * gain[i]
	}
}

// Blend sets y = u*uFactor + v*vFactor.
func (s *Set) Blend(y, u, v []float32, uFactor, vFactor float32) {
	n := s.whole(len(y))
	if n > 0 {
		s.floats.blend(&y[0], first(u, n), first(v, n), n, uFactor, vFactor)
	}
	for i := n; i < len(y); i++ {
		y[i] = u[i]*uFactor + v[i]*vFactor
	}
}

// Add sets y = u + v.
func (s *Set) Add(y, u, v []float32) { s.Blend(y, u, v, 1, 1) }

// Scale sets y = x * factor.
func (s *Set) Scale(y, x []float32, factor float32) { s.Blend(y, x, x, factor, 0) }

// GLU sets y = silu(gate) * up.
func (s *Set) GLU(y, gate, up []float32) {
	n := s.whole(len(y))
	if n > 0 {
		s.floats.glu(&y[0], first(gate, n), first(up, n), n)
	}
	for i := n; i < len(y); i++ {
		y[i] = gate[i] / (1 + float32(math.Exp(-float64(gate[i])))) * up[i]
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
