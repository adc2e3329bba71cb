package backend

import "mkbundle/runtime/internal/op"

// Measured holds the speeds of a GPU and of the host on a model's own shapes.
type Measured struct {
	GPU  Speed `json:"gpu"`
	Host Speed `json:"cpu"`
	// Upload is in bytes of weights a second, from the host's memory to the GPU.
	Upload float64 `json:"upload_bytes_per_second"`
}

// Known reports whether both speeds were measured.
func (m Measured) Known() bool {
	return m.GPU.Decode > 0 && m.GPU.Prefill > 0 && m.Host.Decode > 0 && m.Host.Prefill > 0
}

// A Speed is how quickly a device multiplies.
type Speed struct {
	// Decode is in bytes of weights a second, in a batch of one row.
	Decode float64 `json:"decode_bytes_per_second"`
	// Prefill is in multiply-adds a second, in a large batch.
	Prefill float64 `json:"prefill_multiply_adds_per_second"`
}

// Where prefill and decode favour different choices, the time of a typical turn
// decides: a prompt and a reply of llama-bench's usual lengths.
const (
	TurnPrompt = 512
	TurnReply  = 128
)

// Turn returns the seconds that the work takes in a typical turn.
func (s Speed) Turn(w Work) float64 {
	return TurnPrompt*float64(w.MultiplyAdds)/s.Prefill + TurnReply*float64(w.Read)/s.Decode
}

// Work is the size of some ops' matrix products.
type Work struct {
	// Stored is the bytes of all their weights, and Read of those that one token needs.
	Stored, Read int64
	// MultiplyAdds is for each row of a prompt, and so leaves out the selected rows' ops.
	MultiplyAdds int64
}

// Work adds up the part's products.
func (p Part) Work() (w Work) {
	for _, segment := range p.Segments {
		for _, o := range segment.Ops {
			add := func(m op.Matrix, used, stored int) {
				w.Stored += int64(stored) * int64(len(m.Data))
				w.Read += int64(used) * int64(len(m.Data))
				if !o.Out.Selected {
					w.MultiplyAdds += int64(used) * int64(m.Rows) * int64(m.Cols)
				}
			}
			switch f := o.Func.(type) {
			case *op.MatMul, *op.HeadMatMul:
				add(*o.Weights(), 1, 1)
			case *op.Experts:
				for _, bank := range f.Banks() {
					add(bank.Expert(0), f.Used, f.Count)
				}
			}
		}
	}
	return w
}
