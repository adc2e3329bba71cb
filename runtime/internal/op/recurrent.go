package op

import (
	"cmp"
	"fmt"
)

// A State is what a recurrent op carries from each token of a sequence to the
// next. It has a slot for each sequence, and is private to one op.
type State struct {
	Name   string
	Floats int
}

// A Recurrent function keeps a State.
type Recurrent interface {
	Func
	Keeps() *State
}

func (s *State) check(floats int, out Value) error {
	if out.Selected {
		return errNeedsBatch
	}
	if s.Floats != floats {
		return fmt.Errorf("has a state of %d floats, want %d", s.Floats, floats)
	}
	return nil
}

// Conv mixes each value with those at the Taps-1 positions before it, which are
// zero before the start of the sequence. At position t, in rows of width w:
//
//	y[t][i] = Activation(sum over k of Weights[k*w + i] * x[t-(Taps-1)+k][i] + Bias[i])
//
// State holds the last Taps-1 input rows. Bias may be nil.
type Conv struct {
	State         *State
	Taps          int
	Weights, Bias []float32
	Activation    Activation
}

// MaxTaps is the limit on Conv.Taps.
const MaxTaps = 8

// Kind implements Func.
func (*Conv) Kind() string { return "Conv" }

// Keeps implements Recurrent.
func (f *Conv) Keeps() *State { return f.State }

func (f *Conv) check(in []Value, out Value) error {
	if f.Taps < 2 || f.Taps > MaxTaps || len(f.Weights) != f.Taps*out.Width {
		return fmt.Errorf("has %d weights for %d taps on a row of %d; there may be 2 to %d taps", len(f.Weights), f.Taps, out.Width, MaxTaps)
	}
	if f.Bias != nil && len(f.Bias) != out.Width {
		return fmt.Errorf("has %d biases for a row of %d", len(f.Bias), out.Width)
	}
	return cmp.Or(f.Activation.check(), f.State.check((f.Taps-1)*out.Width, out), inputs(in, false, out.Width))
}

// DeltaNet is linear attention by the gated delta rule. Its first input has
// KeyHeads query heads, KeyHeads key heads and Heads value heads, in that order.
// The others, alpha and beta, have one number for each value head.
//
// State holds a matrix S of HeadWidth by HeadWidth for each value head h, which
// uses query and key head KeyHead(h). At each position in turn:
//
//	q = q / sqrt(dot(q, q) + Epsilon) / sqrt(HeadWidth)
//	k = k / sqrt(dot(k, k) + Epsilon)
//	S *= exp(Decay[h] * ln(1 + exp(alpha[h] + DecayBias[h])))
//	d[j] = (v[j] - sum over i of k[i]*S[i][j]) / (1 + exp(-beta[h]))
//	S[i][j] += k[i] * d[j]
//	y[j] = sum over i of q[i] * S[i][j]
//
// Decay is negative. The logarithm must not overflow for a large alpha.
type DeltaNet struct {
	State                      *State
	Heads, KeyHeads, HeadWidth int
	Decay, DecayBias           []float32
	Epsilon                    float32
	// Grouped lets consecutive value heads share a key head. Otherwise they take the key heads in turn.
	Grouped bool
}

// MaxDeltaWidth is the limit on DeltaNet.HeadWidth.
const MaxDeltaWidth = 512

// KeyHead returns the query and key head that a value head uses.
func (f *DeltaNet) KeyHead(head int) int {
	if f.Grouped {
		return head / (f.Heads / f.KeyHeads)
	}
	return head % f.KeyHeads
}

// Kind implements Func.
func (*DeltaNet) Kind() string { return "DeltaNet" }

// Keeps implements Recurrent.
func (f *DeltaNet) Keeps() *State { return f.State }

func (f *DeltaNet) check(in []Value, out Value) error {
	switch {
	case f.HeadWidth <= 0 || f.HeadWidth > MaxDeltaWidth:
		return fmt.Errorf("heads are %d wide; the limit is %d", f.HeadWidth, MaxDeltaWidth)
	case f.KeyHeads <= 0 || f.Heads%f.KeyHeads != 0 || out.Width != f.Heads*f.HeadWidth:
		return fmt.Errorf("%d value heads and %d key heads of %d do not make a row of %d", f.Heads, f.KeyHeads, f.HeadWidth, out.Width)
	case len(f.Decay) != f.Heads || len(f.DecayBias) != f.Heads:
		return fmt.Errorf("has %d decays and %d biases for %d heads", len(f.Decay), len(f.DecayBias), f.Heads)
	}
	if err := f.State.check(out.Width*f.HeadWidth, out); err != nil {
		return err
	}
	return inputs(in, false, (2*f.KeyHeads+f.Heads)*f.HeadWidth, f.Heads, f.Heads)
}

// Scan is the selective state space of Mamba-2. Its first input has Heads heads of x, then
// Groups vectors B and as many C, of StateSize values. The second has a number dt for each head.
//
// State holds a matrix S of StateSize by HeadWidth for each head h. Consecutive heads
// share a group's B and C. At each position in turn:
//
//	step = ln(1 + exp(dt[h] + StepBias[h]))
//	S[i][j] = S[i][j] * exp(Decay[h] * step) + B[i] * x[j] * step
//	y[j] = sum over i of C[i] * S[i][j] + Skip[h] * x[j]
//
// Decay is negative. The logarithm must not overflow for a large dt.
type Scan struct {
	State                               *State
	Heads, HeadWidth, Groups, StateSize int
	Decay, StepBias, Skip               []float32
}

// MaxStateSize is the limit on Scan.StateSize.
const MaxStateSize = 256

// Kind implements Func.
func (*Scan) Kind() string { return "Scan" }

// Keeps implements Recurrent.
func (f *Scan) Keeps() *State { return f.State }

// Vectors returns where a head's B and C begin in the first input.
func (f *Scan) Vectors(head int) (b, c int) {
	b = f.Heads*f.HeadWidth + head/(f.Heads/f.Groups)*f.StateSize
	return b, b + f.Groups*f.StateSize
}

func (f *Scan) check(in []Value, out Value) error {
	switch {
	case f.StateSize <= 0 || f.StateSize > MaxStateSize:
		return fmt.Errorf("has a state size of %d; the limit is %d", f.StateSize, MaxStateSize)
	case f.Groups <= 0 || f.Heads%f.Groups != 0 || out.Width != f.Heads*f.HeadWidth:
		return fmt.Errorf("%d heads of %d in %d groups do not make a row of %d", f.Heads, f.HeadWidth, f.Groups, out.Width)
	case len(f.Decay) != f.Heads || len(f.StepBias) != f.Heads || len(f.Skip) != f.Heads:
		return fmt.Errorf("has %d decays, %d biases and %d skips for %d heads", len(f.Decay), len(f.StepBias), len(f.Skip), f.Heads)
	}
	return cmp.Or(f.State.check(out.Width*f.StateSize, out), inputs(in, false, out.Width+2*f.Groups*f.StateSize, f.Heads))
}
