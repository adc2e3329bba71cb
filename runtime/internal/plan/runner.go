package plan

import (
	"errors"
	"io"
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// A Runner is a compiled plan. One goroutine at a time may run it.
type Runner struct {
	plan        *Plan
	passes      []op.Pass
	executables []backend.Executable // by device, then the stream's; nil where unused
	stages      []stage
	// buffers carries each value that leaves its segment, by ID. Values whose
	// lives do not overlap share their memory. Those of the inputs hold zeros.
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

func newRunner(plan *Plan, program *op.Program, executables []backend.Executable) *Runner {
	r := &Runner{plan: plan, passes: program.AllPasses(), executables: executables}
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
	for _, v := range r.passes[0].Inputs {
		r.newBuffer(v)
		lastUse[v.ID] = len(r.stages)
	}
	idle := map[int][][]float32{} // by length
	for i, s := range r.stages {
		for _, v := range s.Out {
			if slices.Contains(r.passes[s.pass].Outputs, v) {
				continue
			}
			n := r.plan.Limits.RowsOf(v) * v.Width
			if last := len(idle[n]) - 1; last >= 0 {
				r.buffers[v.ID], idle[n] = idle[n][last], idle[n][:last]
			} else {
				r.newBuffer(v)
			}
		}
		for _, v := range s.In {
			if buffer := r.buffers[v.ID]; lastUse[v.ID] == i {
				idle[len(buffer)] = append(idle[len(buffer)], buffer)
			}
		}
	}
}

func (r *Runner) newBuffer(v op.Value) {
	r.buffers[v.ID] = make([]float32, r.plan.Limits.RowsOf(v)*v.Width)
	r.bufferBytes += 4 * int64(len(r.buffers[v.ID]))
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

// Run computes a batch. in and out hold the rows of the program's inputs and
// outputs, as they do for a segment. If in is nil, every input is zeros.
func (r *Runner) Run(b *backend.Batch, in, out [][]float32) error { return r.RunPass(0, b, in, out) }

// RunPass is Run for one of the program's AllPasses. Only the first may be without its inputs.
func (r *Runner) RunPass(number int, b *backend.Batch, in, out [][]float32) error {
	pass := &r.passes[number]
	if err := b.Check(r.plan.Limits); err != nil {
		return err
	}
	if err := b.CheckBuffers(pass.Inputs, in); err != nil && (in != nil || number > 0) {
		return err
	}
	if err := b.CheckBuffers(pass.Outputs, out); err != nil {
		return err
	}
	outputs := b.Outputs()
	for i := range r.stages {
		s := &r.stages[i]
		if s.pass != number || s.selected && outputs == 0 {
			continue
		}
		device, segment, executable := s.device, s.segment, r.executables[s.device]
		if stream := r.plan.Stream; stream != nil && s.streamed >= 0 && len(b.Tokens) >= stream.Rows {
			device, segment, executable = stream.Device, s.streamed, r.executables[len(r.plan.Shares)]
		}
		if executable == nil {
			return errClosed
		}
		r.bind(pass, s.in, s.In, b, in, out)
		r.bind(pass, s.out, s.Out, b, in, out)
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

func (r *Runner) bind(pass *op.Pass, rows [][]float32, values []op.Value, b *backend.Batch, in, out [][]float32) {
	for i, v := range values {
		switch input, output := slices.Index(pass.Inputs, v), slices.Index(pass.Outputs, v); {
		case output >= 0:
			rows[i] = out[output]
		case input >= 0 && in != nil:
			rows[i] = in[input]
		default:
			rows[i] = r.buffers[v.ID][:b.RowsOf(v)*v.Width]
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
