package op

import (
	"errors"
	"fmt"
)

// Norm scales its input to a root mean square of one, and multiplies by Gain:
//
//	y[i] = x[i] / sqrt(mean(x²) + Epsilon) * Gain[i] + Bias[i]
//
// A row longer than Gain is normalized in separate groups of len(Gain) values.
type Norm struct {
	Gain    []float32
	Epsilon float32
	// Center first subtracts the group's mean from x, which makes it LayerNorm.
	Center bool
	// Bias may be nil.
	Bias []float32
}

// Kind implements Func.
func (*Norm) Kind() string { return "Norm" }

func (f *Norm) check(in []Value, out Value) error {
	if len(f.Gain) == 0 || out.Width%len(f.Gain) != 0 {
		return fmt.Errorf("%d gains do not divide a row of %d", len(f.Gain), out.Width)
	}
	if f.Bias != nil && len(f.Bias) != len(f.Gain) {
		return fmt.Errorf("has %d biases for %d gains", len(f.Bias), len(f.Gain))
	}
	return inputs(in, out.Selected, out.Width)
}

// Add sums its two inputs.
type Add struct{}

// Kind implements Func.
func (*Add) Kind() string { return "Add" }

func (*Add) check(in []Value, out Value) error {
	return inputs(in, out.Selected, out.Width, out.Width)
}

// Scale multiplies by constants: one factor for the whole row, or one for each value.
type Scale struct {
	Factors []float32
}

// Kind implements Func.
func (*Scale) Kind() string { return "Scale" }

func (f *Scale) check(in []Value, out Value) error {
	if len(f.Factors) != 1 && len(f.Factors) != out.Width {
		return fmt.Errorf("has %d factors for a row of %d", len(f.Factors), out.Width)
	}
	return inputs(in, out.Selected, out.Width)
}

// Clamp limits each value to the range from Low to High. NaN stays NaN.
type Clamp struct {
	Low, High float32
}

// Kind implements Func.
func (*Clamp) Kind() string { return "Clamp" }

func (f *Clamp) check(in []Value, out Value) error {
	if ordered := f.Low <= f.High; !ordered {
		return fmt.Errorf("has the empty range from %g to %g", f.Low, f.High)
	}
	return inputs(in, out.Selected, out.Width)
}

// Mask copies the rows of its first input where its second, which is one value
// wide, is zero. The other rows become zeros.
type Mask struct{}

// Kind implements Func.
func (*Mask) Kind() string { return "Mask" }

func (*Mask) check(in []Value, out Value) error { return inputs(in, out.Selected, out.Width, 1) }

// Slice copies runs of Run values that begin Stride apart, until its row is full:
//
//	y[i] = x[Start + i/Run*Stride + i%Run]
type Slice struct {
	Start, Run, Stride int
}

// Kind implements Func.
func (*Slice) Kind() string { return "Slice" }

func (f *Slice) check(in []Value, out Value) error {
	if len(in) != 1 {
		return inputs(in, out.Selected, out.Width)
	}
	if f.Start < 0 || f.Run <= 0 || f.Stride < 0 || out.Width%f.Run != 0 ||
		f.Start+(out.Width/f.Run-1)*f.Stride+f.Run > in[0].Width {
		return fmt.Errorf("cannot take %d values in runs of %d, %d apart from %d on, out of %d", out.Width, f.Run, f.Stride, f.Start, in[0].Width)
	}
	return inputs(in, out.Selected, in[0].Width)
}

// Concat joins its two inputs head by head: the first head of each, then the second of each, and so on.
type Concat struct {
	Heads int
}

// Kind implements Func.
func (*Concat) Kind() string { return "Concat" }

func (f *Concat) check(in []Value, out Value) error {
	if len(in) != 2 {
		return inputs(in, out.Selected, out.Width, out.Width)
	}
	if f.Heads <= 0 || in[0].Width%f.Heads != 0 || in[1].Width%f.Heads != 0 {
		return fmt.Errorf("cannot divide rows of %d and %d into %d heads", in[0].Width, in[1].Width, f.Heads)
	}
	return inputs(in, out.Selected, in[0].Width, out.Width-in[0].Width)
}

// Select keeps the rows of its input whose tokens want logits, in order.
type Select struct{}

// Kind implements Func.
func (*Select) Kind() string { return "Select" }

func (*Select) check(in []Value, out Value) error {
	if !out.Selected {
		return errors.New("its result is not marked as selected")
	}
	return inputs(in, false, out.Width)
}
