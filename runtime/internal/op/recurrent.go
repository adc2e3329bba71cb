package op

import "fmt"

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
//	y[t][i] = SiLU(sum over k of Weights[k*w + i] * x[t-(Taps-1)+k][i])
//
// State holds the last Taps-1 input rows.
type Conv struct {
	State   *State
	Taps    int
	Weights []float32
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
	if err := f.State.check((f.Taps-1)*out.Width, out); err != nil {
		return err
	}
	return inputs(in, false, out.Width)
}

// DeltaNet is linear attention by the gated delta rule. Its first input has
// KeyHeads query heads, KeyHeads key heads and Heads value heads, in that order.
// The others, alpha and beta, have one number for each value head.
//
// State holds a matrix S of HeadWidth by HeadWidth for each value head h, which
// uses query and key head h % KeyHeads. At each position in turn:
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
}

// Kind implements Func.
func (*DeltaNet) Kind() string { return "DeltaNet" }

// Keeps implements Recurrent.
func (f *DeltaNet) Keeps() *State { return f.State }

func (f *DeltaNet) check(in []Value, out Value) error {
	switch {
	case f.HeadWidth <= 0 || f.HeadWidth > MaxHeadWidth:
		return fmt.Errorf("heads are %d wide; the limit is %d", f.HeadWidth, MaxHeadWidth)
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
