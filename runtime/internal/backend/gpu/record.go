package gpu

import (
	"fmt"
	"unsafe"

	"mkbundle/internal/gpu/driver"
)

type grid [3]int

// A recorder launches steps for one shape of batch, usually into a graph. After
// a failure it launches nothing more.
type recorder struct {
	*device
	shape shape
	// step is the one being recorded, and rows its padded number of rows.
	step   *step
	rows   int
	filled map[*operand]bool
	// wanted, unless nil, chooses the launches that are really made.
	wanted func(*step, kernel) bool
	// rehearsing makes the kernels, but launches none.
	rehearsing bool
	// next is the cost of a block of the next launch, beyond a few bytes for each thread.
	next cost
	// launched is set after the first launch. That one follows a copy of what it
	// may read early, and so must not overlap.
	launched bool
	err      error
}

func launch[T any](r *recorder, k kernel, g grid, threads int, args *T) {
	const threadBytes = 128
	block := r.next
	block.bytes += threadBytes * threads
	r.next = cost{}
	if r.err != nil || r.wanted != nil && !r.wanted(r.step, k) {
		return
	}
	if _, ok := kernelTable[k].argument.(*T); !ok {
		r.err = fmt.Errorf("kernel %s does not take a %T", kernelTable[k].name, args)
		return
	}
	function := r.kernels[k]
	if r.traits.Specialized {
		function, r.err = r.gpu.Kernel(specOf(k, threads, args))
	}
	if r.err != nil || r.rehearsing {
		return
	}
	r.err = r.gpu.Launch(driver.Launch{
		Kernel: function, Grid: [3]uint32{uint32(g[0]), uint32(g[1]), uint32(g[2])}, Threads: uint32(threads),
		Overlap: r.launched && r.launching.latest == overlappingGraphs, BlockSeconds: r.pace.seconds(block),
	}, unsafe.Pointer(args), int(unsafe.Sizeof(*args)))
	r.launched = true
}

func (r *recorder) operand(i *operand) operandArgs {
	return operandArgs{i.codes.at(), i.scales.at(), i.kind, int32(r.rows)}
}

// output has a kernel write v, and its operand unless that is nil.
func (r *recorder) output(v *value, operand *operand) outputArgs {
	out := r.operandOnly(v, operand)
	out.floats = v.floats.at()
	return out
}

func (r *recorder) operandOnly(v *value, operand *operand) outputArgs {
	out := outputArgs{width: int32(v.Width), stride: int32(strideOf(v.Width))}
	if operand != nil {
		out.operand, r.filled[operand] = r.operand(operand), true
	}
	return out
}

func (d *device) record(s *segment, shape shape, wanted func(*step, kernel) bool) error {
	r := recorder{device: d, shape: shape, wanted: wanted}
	return r.segment(s)
}

func (r *recorder) segment(s *segment) error {
	r.filled = map[*operand]bool{}
	for i := range s.steps {
		step := &s.steps[i]
		r.step, r.rows = step, r.shape.of(step.selected).rows
		if r.rows > 0 {
			step.record(r)
		}
		if r.err != nil {
			return fmt.Errorf("%s: %w", step.name, r.err)
		}
	}
	return nil
}
