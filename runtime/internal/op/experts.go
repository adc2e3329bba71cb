package op

import (
	"errors"
	"fmt"
)

// Experts is a mixture of gated feed-forward blocks. It takes x and a score for
// each expert. For each row it chooses the Used highest scores, of equal ones
// the first, and weighs those experts by the softmax of their scores alone:
//
//	y = sum over chosen e of weight[e] * Down[e](GLU(Gate[e](x), Up[e](x)))
//
// Each product may round its input as MatMul does. Scores that are NaN make the
// row's result arbitrary, but must not lead a kernel outside its memory.
type Experts struct {
	Count, Used    int
	Gate, Up, Down Bank
	Activation     Activation
}

// The limits on Experts.Count and Experts.Used.
const (
	MaxExperts     = 1024
	MaxUsedExperts = 32
)

// A Bank is one product of every expert. That of expert e is:
//
//	y[r] = dot(Weights row (First + e*Stride + r), x) * Scales[e] + Bias[e*Rows + r]
//
// for r below Rows. Scales and Bias may be nil. Where a file keeps each
// expert's gate and up together, the two banks point to the same Weights.
type Bank struct {
	Weights             *Matrix
	First, Stride, Rows int
	Scales, Bias        []float32
}

// Expert returns the weights of expert e.
func (b *Bank) Expert(e int) Matrix { return b.Weights.Range(b.First+e*b.Stride, b.Rows) }

// Kind implements Func.
func (*Experts) Kind() string { return "Experts" }

func (f *Experts) check(in []Value, out Value) error {
	if f.Used <= 0 || f.Used > min(f.Count, MaxUsedExperts) || f.Count > MaxExperts {
		return fmt.Errorf("uses %d of %d experts; the limits are %d of %d", f.Used, f.Count, MaxUsedExperts, MaxExperts)
	}
	hidden := f.Gate.Rows
	return errors.Join(
		f.Activation.check(),
		f.Gate.check(f.Count, hidden, out.Width),
		f.Up.check(f.Count, hidden, out.Width),
		f.Down.check(f.Count, out.Width, hidden),
		inputs(in, out.Selected, out.Width, f.Count))
}

func (b *Bank) check(count, rows, cols int) error {
	m := b.Weights
	switch {
	case b.Rows != rows || m.Cols != cols:
		return fmt.Errorf("tensor %s has experts of %d by %d, want %d by %d", m.Name, b.Rows, m.Cols, rows, cols)
	case b.First < 0 || b.Rows <= 0 || b.Stride < b.Rows || b.First+(count-1)*b.Stride+b.Rows > m.Rows:
		return fmt.Errorf("tensor %s has too few rows for %d experts", m.Name, count)
	case b.Scales != nil && len(b.Scales) != count || b.Bias != nil && len(b.Bias) != count*rows:
		return fmt.Errorf("tensor %s has %d scales and %d biases for %d experts", m.Name, len(b.Scales), len(b.Bias), count)
	}
	return m.check()
}
