package plan

import (
	"errors"
	"fmt"
	"io"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// A Runner is a compiled plan. One goroutine at a time may run it.
type Runner struct {
	plan        *Plan
	logits      op.Value
	executables []backend.Executable // by device, then the stream's; nil where unused
	stages      []stage
	// buffers carries each value that leaves its segment, by ID. Values whose
	// lives do not overlap share their memory.
	buffers     map[int][]float32
	bufferBytes int64
}

// A stage is a step, ready to run.
type stage struct {
	step
	*backend.Segment
	in, out [][]float32
	// selected stages have nothing to do for a batch that wants no logits.
	selected bool
}

func newRunner(plan *Plan, logits op.Value, executables []backend.Executable) *Runner {
	r := &Runner{plan: plan, logits: logits, executables: executables}
	for _, s := range plan.steps {
		segment := &plan.Shares[s.device].Part.Segments[s.segment]
		selected := true
		for _, o := range segment.Ops {
			selected = selected && o.Out.Selected
		}
		r.stages = append(r.stages, stage{s, segment, make([][]float32, len(segment.In)), make([][]float32, len(segment.Out)), selected})
	}
	r.allocate()
	return r
}

// allocate gives a buffer to every value that crosses between stages.
func (r *Runner) allocate() {
	lastUse := map[int]int{}
	for i, s := range r.stages {
		for _, v := range s.In {
			lastUse[v.ID] = i
		}
	}
	r.buffers = map[int][]float32{}
	idle := map[int][][]float32{} // by length
	for i, s := range r.stages {
		for _, v := range s.Out {
			if v == r.logits {
				continue
			}
			n := r.plan.Limits.Rows * v.Width
			if v.Selected {
				n = r.plan.Limits.Outputs * v.Width
			}
			if last := len(idle[n]) - 1; last >= 0 {
				r.buffers[v.ID], idle[n] = idle[n][last], idle[n][:last]
			} else {
				r.buffers[v.ID] = make([]float32, n)
				r.bufferBytes += 4 * int64(n)
			}
		}
		for _, v := range s.In {
			if buffer := r.buffers[v.ID]; lastUse[v.ID] == i {
				idle[len(buffer)] = append(idle[len(buffer)], buffer)
			}
		}
	}
}

// Plan returns the plan that was compiled.
func (r *Runner) Plan() *Plan { return r.plan }

// Limits returns the bounds of every batch.
func (r *Runner) Limits() backend.Limits { return r.plan.Limits }

// Bytes returns the most memory that the runner and its devices take.
func (r *Runner) Bytes() backend.Bytes {
	bytes := r.plan.Bytes()
	bytes.Scratch += r.bufferBytes
	return bytes
}

// Run computes a batch, and writes a row of logits for each of its outputs.
func (r *Runner) Run(b *backend.Batch, logits []float32) error {
	if err := b.Check(r.plan.Limits); err != nil {
		return err
	}
	outputs := b.Outputs()
	if len(logits) != outputs*r.logits.Width {
		return fmt.Errorf("got room for %d logits, want %d rows of %d", len(logits), outputs, r.logits.Width)
	}
	for i := range r.stages {
		s := &r.stages[i]
		if s.selected && outputs == 0 {
			continue
		}
		device, segment, executable := s.device, s.segment, r.executables[s.device]
		if stream := r.plan.Stream; stream != nil && s.streamed >= 0 && len(b.Tokens) >= stream.Rows {
			device, segment, executable = stream.Device, s.streamed, r.executables[len(r.plan.Shares)]
		}
		if executable == nil {
			return errClosed
		}
		r.bind(s.in, s.In, b, logits)
		r.bind(s.out, s.Out, b, logits)
		if err := executable.Run(segment, b, s.in, s.out); err != nil {
			if device != host {
				return &GPUError{r.plan.Shares[device].Info.Name, err}
			}
			return err
		}
	}
	return nil
}

var errClosed = errors.New("the model has been closed")

func (r *Runner) bind(slices [][]float32, values []op.Value, b *backend.Batch, logits []float32) {
	for i, v := range values {
		if v == r.logits {
			slices[i] = logits
		} else {
			slices[i] = r.buffers[v.ID][:b.RowsOf(v)*v.Width]
		}
	}
}

// Save writes a piece of every device's state, for Load under the same plan.
func (r *Runner) Save(ref backend.StateRef, w io.Writer) error {
	return r.each(func(e backend.Executable) error { return e.Save(ref, w) })
}

// Load restores what Save wrote.
func (r *Runner) Load(ref backend.StateRef, reader io.Reader) error {
	return r.each(func(e backend.Executable) error { return e.Load(ref, reader) })
}

func (r *Runner) each(do func(backend.Executable) error) error {
	for _, executable := range r.executables {
		if executable != nil {
			if err := do(executable); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close frees what the devices hold for the runner.
func (r *Runner) Close() error { return closeAll(r.executables) }
