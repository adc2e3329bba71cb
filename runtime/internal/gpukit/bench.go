package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"mkbundle/internal/mmap"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/gpu"
)

// watched remembers the executable that the planner compiles, for its profile.
type watched struct {
	backend.Device
	executable backend.Executable
}

func (w *watched) Compile(ctx context.Context, p backend.Part, l backend.Limits) (_ backend.Executable, err error) {
	w.executable, err = w.Device.Compile(ctx, p, l)
	return w.executable, err
}

// A trial is batches of some rows each, from a depth on.
type trial struct{ depth, rows, batches int }

func bench(ctx context.Context, o *options, s *session) error {
	sweep, rounds := int64(1<<30), 10
	trials := []trial{{0, 512, 1}, {0, 1, 128}, {0, 8, 16}, {0, 16, 8}, {0, 32, 8}, {0, 64, 1}, {4096, 512, 1}, {4096, 1, 32}}
	if o.small {
		sweep, rounds, trials = 1<<20, 1, []trial{{0, 32, 1}, {0, 16, 1}, {0, 1, 2}}
	}
	bandwidth, err := gpu.Bandwidth(s.gpu, min(sweep, s.gpu.Info().Free/2), rounds)
	if err != nil {
		return err
	}
	fmt.Printf("measured bandwidth: %.4g GB/s\n", bandwidth/1e9)

	weights, err := openModel(o)
	if err != nil {
		return err
	}
	positions := 0
	for _, t := range trials {
		positions = max(positions, t.depth+t.rows*t.batches)
	}
	device, start := &watched{Device: s.gpu}, time.Now()
	r, err := s.load(ctx, weights, positions, device)
	if err != nil {
		return err
	}
	defer r.Close()
	fmt.Printf("loaded %.2f GiB in %.1f s\n", float64(r.Graph.Bytes)/(1<<30), time.Since(start).Seconds())

	whole := backend.Part{Segments: []backend.Segment{{Ops: r.Graph.Program.MainOps()}}}
	share := func(token time.Duration) float64 {
		return 100 * float64(whole.Work().Read) / token.Seconds() / bandwidth
	}
	atStart := map[int]time.Duration{} // by rows
	for _, t := range trials {
		took, err := r.time(t, (rounds+1)/2)
		if err != nil {
			return err
		}
		fmt.Printf("\nbatches of %d at depth %d, using %s: %.1f tok/s", t.rows, t.depth, gpu.Launching(s.gpu), float64(t.rows)/took.Seconds())
		if t.rows == 1 {
			fmt.Printf(", %.1f%% of the bandwidth", share(took))
		}
		if t.depth == 0 {
			atStart[t.rows] = took
		}
		timings, err := gpu.Profile(device.executable, rounds)
		if err != nil {
			return err
		}
		printProfile(timings, took, bandwidth)
	}
	prompt := trials[0].rows
	fmt.Printf("\ndecode: %.1f%% of the bandwidth (the target on an H100 is 55%%)\n", share(atStart[1]))
	fmt.Printf("prefill: %.0f tok/s (12,000)\n", float64(prompt)/atStart[prompt].Seconds())
	fmt.Printf("generation: %.1f tok/s (Vulkan's targets are 0.85 of CUDA's generation, and 0.6 of its prefill)\n", 1/atStart[1].Seconds())
	fmt.Printf("a step of 32 rows: %.2f times one of 16 (at most 1.3)\n", atStart[32].Seconds()/atStart[16].Seconds())
	return nil
}

// openModel leaves the file mapped until the process ends.
func openModel(o *options) ([]byte, error) {
	if _, err := os.Stat(o.model); errors.Is(err, fs.ErrNotExist) {
		if err := testmodel.WriteFile(o.model+".partial", shapeOf(o, o.layers)); err != nil {
			return nil, err
		}
		if err := os.Rename(o.model+".partial", o.model); err != nil {
			return nil, err
		}
	}
	mapping, err := mmap.Open(o.model)
	if err != nil {
		return nil, err
	}
	return mapping.Data, nil
}

// time returns the median time of a batch, after a round that captures the graph.
func (r *runner) time(t trial, rounds int) (time.Duration, error) {
	rows := r.Runner.Limits().Rows
	for position := 0; position < t.depth; position += rows {
		if err := r.feed(position, min(rows, t.depth-position)); err != nil {
			return 0, err
		}
	}
	var times []time.Duration
	for range 1 + rounds {
		start := time.Now()
		for i := range t.batches {
			if err := r.feed(t.depth+i*t.rows, t.rows); err != nil {
				return 0, err
			}
		}
		times = append(times, time.Since(start)/time.Duration(t.batches))
	}
	slices.Sort(times[1:])
	return times[1+rounds/2], nil
}

func printProfile(timings []gpu.Timing, batch time.Duration, bandwidth float64) {
	fmt.Printf(", %.3f ms a batch\n", 1e3*batch.Seconds())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  step\tkernel\tlaunches\tµs each\tof the batch\tof the bandwidth")
	rest := batch
	for _, t := range timings {
		rest -= t.Time
		fmt.Fprintf(table, "  %s\t%s\t%d\t%.1f\t%.1f%%\t", t.Step, t.Kernel, t.Launches,
			1e6*t.Time.Seconds()/float64(t.Launches), 100*t.Time.Seconds()/batch.Seconds())
		if t.Weights > 0 {
			fmt.Fprintf(table, "%.0f%%", 100*float64(t.Weights)/t.Time.Seconds()/bandwidth)
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintf(table, "  the rest\thost, copies\t\t%.1f\t%.1f%%\t\n", 1e6*rest.Seconds(), 100*rest.Seconds()/batch.Seconds())
	table.Flush()
}
