// Package cpu is the backend that runs on the host's cores. It reads weights
// where they are mapped, and compiles ops into stages: jobs for a pool of
// workers, with a barrier between one and the next.
//
// A row's result is the same to the bit whatever else is in its batch, and at
// any number of threads.
package cpu

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"mkbundle/internal/host"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu/kernel"
	"mkbundle/runtime/internal/backend/cpu/pool"
	"mkbundle/runtime/internal/op"
)

// MaxThreads is the most threads that a device may have.
const MaxThreads = pool.MaxWorkers

// Options configure the device. The zero value takes the best of the machine.
type Options struct {
	// Threads, if zero, is one for each core, of which decoding may find that it needs fewer.
	Threads int
	// Kernels forces an instruction set, by its name in package kernel.
	Kernels string
	// Observer, unless nil, gets the time of every stage, under the names of the
	// ops that are fused in it. Those are the same in every layer.
	Observer func(ops string, elapsed time.Duration)
}

// Workers returns how many threads the device has.
func (o Options) Workers() int { return cmp.Or(o.Threads, host.Cores()) }

type device struct {
	kernels *kernel.Set
	threads int
	// nodes is nil unless the threads need more than one NUMA node.
	nodes [][]int
	// widths are the numbers of threads that decoding is tried on.
	widths   []int
	observer func(string, time.Duration)
	// failed names the faster sets that did not pass their self-test.
	failed []string

	// turns lets the executables of a device share its pool.
	turns *pool.Turns
	pool  *pool.Pool
}

// New returns the CPU as a device.
func New(o Options) (backend.Device, error) {
	if o.Threads < 0 || o.Threads > MaxThreads {
		return nil, fmt.Errorf("cannot run %d threads; the limit is %d", o.Threads, MaxThreads)
	}
	d := &device{threads: o.Workers(), observer: o.Observer, turns: pool.NewTurns()}
	d.fit(host.ReadTopology(), o.Threads == 0)
	if err := d.chooseKernels(kernel.Available(), o.Kernels); err != nil {
		return nil, err
	}
	return d, nil
}

// chooseKernels takes the named set, or without a name the first that passes its self-test.
func (d *device) chooseKernels(sets []*kernel.Set, name string) error {
	var names []string
	for _, set := range sets {
		names = append(names, set.Name)
		if name != "" && !strings.EqualFold(name, set.Name) {
			continue
		}
		err := set.SelfTest()
		if err == nil || name != "" {
			d.kernels = set
			return err
		}
		d.failed = append(d.failed, set.Name)
	}
	return fmt.Errorf("this CPU has no %q kernels; it has %s", name, strings.Join(names, ", "))
}

func (d *device) Info() backend.Info {
	name := fmt.Sprintf("%s kernels, %d threads", d.kernels.Name, d.threads)
	if d.threads == 1 {
		name = strings.TrimSuffix(name, "s")
	}
	if d.nodes != nil {
		name += fmt.Sprintf(" on %d NUMA nodes", len(d.nodes))
	}
	if len(d.widths) > 1 {
		name += fmt.Sprintf(", decoding on the fastest of %v", d.widths)
	}
	if len(d.failed) > 0 {
		name += "; " + strings.Join(d.failed, " and ") + " failed the self-test"
	}
	return backend.Info{Backend: "cpu", Name: name, Free: host.AvailableMemory()}
}

// Check accepts every op: the CPU is where refused ops go.
func (d *device) Check(op.Op, backend.Limits) error { return nil }

func (d *device) Size(part backend.Part, limits backend.Limits) backend.Bytes {
	e := newExecutable(d, part, limits)
	return backend.Bytes{State: e.state.size, Scratch: e.scratch.size + e.columns.size}
}

func (d *device) Compile(ctx context.Context, part backend.Part, limits backend.Limits) (backend.Executable, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	e := newExecutable(d, part, limits)
	if err := e.allocate(); err != nil {
		return nil, err
	}
	e.stopPreload = e.preload()
	return e, nil
}

func (d *device) Close() error {
	d.turns.Take()
	defer d.turns.Give()
	if d.pool != nil {
		d.pool.Close()
		d.pool = nil
	}
	return nil
}

// run does the stages in order, or once the batch is abandoned, only those that copy pages.
func (d *device) run(stages []namedStage, b *backend.Batch, width int) {
	d.turns.Take()
	defer d.turns.Give()
	if d.pool == nil {
		d.pool = pool.New(d.threads, d.nodes)
	}
	for _, s := range stages {
		if _, copies := s.stage.(*storeStage); !copies && b.Abandoned != nil && b.Abandoned() {
			continue
		}
		d.turns.Offer()
		d.pool.SetWidth(width)
		if b.Reached != nil {
			b.Reached(s.layer)
		}
		if d.observer == nil {
			d.pool.Run(s.stage, s.prepare())
			continue
		}
		start := time.Now()
		d.pool.Run(s.stage, s.prepare())
		d.observer(s.name, time.Since(start))
	}
}
