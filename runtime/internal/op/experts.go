package op

import (
	"cmp"
	"fmt"
)

// Route chooses experts by their scores x. Its result has Used pairs, the best first:
// an expert's number and its weight.
//
// Each expert has a probability p, which is the softmax of x, or with Sigmoid, σ(x).
// Experts are ranked by p + Bias, and of equal ones the first wins. With neither a bias
// nor groups they are ranked by x, which no underflow can make equal. A weight is:
//
//	Scale * p, or with Normalize, Scale * p / (the sum of the chosen p + 1e-20)
//
// Scores that are NaN make the row's result arbitrary.
type Route struct {
	Used               int
	Sigmoid, Normalize bool
	// Bias may be nil.
	Bias  []float32
	Scale float32
	// Groups, unless zero, divides the experts into equal runs, and chooses only from the
	// UsedGroups best. A group has the rank of its best expert, or with Sigmoid, the sum of its best two.
	Groups, UsedGroups int
}

// MaxExpertGroups is the limit on Route.Groups.
const MaxExpertGroups = 32

// Kind implements Func.
func (*Route) Kind() string { return "Route" }

// RanksByScore reports whether the experts are ranked by x itself.
func (f *Route) RanksByScore() bool { return f.Bias == nil && f.Groups == 0 }

func (f *Route) check(in []Value, out Value) error {
	if len(in) != 1 {
		return inputs(in, out.Selected, out.Width)
	}
	count := in[0].Width
	switch {
	case out.Width != 2*f.Used || f.Bias != nil && len(f.Bias) != count:
		return fmt.Errorf("is %d wide for %d choices, and has %d biases for %d experts", out.Width, f.Used, len(f.Bias), count)
	case f.Groups == 0:
	case f.Groups < 0 || f.Groups > MaxExpertGroups || count%f.Groups != 0 || count/f.Groups < 2:
		return fmt.Errorf("cannot divide %d experts into %d groups; there may be %d, of two experts or more", count, f.Groups, MaxExpertGroups)
	case f.UsedGroups > f.Groups || f.UsedGroups*(count/f.Groups) < f.Used:
		return fmt.Errorf("cannot choose %d experts from %d of %d groups", f.Used, f.UsedGroups, f.Groups)
	}
	return cmp.Or(checkCounts(count, f.Used), inputs(in, out.Selected, count))
}

func checkCounts(count, used int) error {
	if used <= 0 || used > min(count, MaxUsedExperts) || count > MaxExperts {
		return fmt.Errorf("uses %d of %d experts; the limits are %d of %d", used, count, MaxUsedExperts, MaxExperts)
	}
	return nil
}

// Experts is a mixture of gated feed-forward blocks. It takes x and the result of a Route:
//
//	y = sum over chosen e of weight[e] * Down[e](GLU(Gate[e](x), Up[e](x)))
//
// Each product may round its input as MatMul does. Choices that are repeated or name no
// expert make the row's result arbitrary, but must not lead a kernel outside its memory.
type Experts struct {
	Count, Used int
	// Where Gate has no Weights, Up is its own gate.
	Gate, Up, Down Bank
	Activation     Activation
}

// Banks lists the banks that have weights.
func (f *Experts) Banks() []*Bank {
	if f.Gate.Weights == nil {
		return []*Bank{&f.Up, &f.Down}
	}
	return []*Bank{&f.Gate, &f.Up, &f.Down}
}

// The limits on the number of experts, and on those that a row uses.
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
	hidden := f.Up.Rows
	err := cmp.Or(checkCounts(f.Count, f.Used), f.Activation.check(), f.Up.check(f.Count, hidden, out.Width), f.Down.check(f.Count, out.Width, hidden))
	if err == nil && f.Gate.Weights != nil {
		err = f.Gate.check(f.Count, hidden, out.Width)
	}
	return cmp.Or(err, inputs(in, out.Selected, out.Width, 2*f.Used))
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
