package gpu

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"time"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
)

// Types lists the weight types that a device from New has kernels for.
func Types(gpu backend.Device) []quant.Type {
	return slices.DeleteFunc(slices.Clone(quant.Types()), func(t quant.Type) bool { return !gpu.(*device).features.types.has(t) })
}

// Launching says how a device from New launches kernels, going by its latest capture.
func Launching(gpu backend.Device) string {
	d := gpu.(*device)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.launching.latest.String()
}

// timeGraph returns the shortest time of what record launches.
func (d *device) timeGraph(rounds int, record func() error) (best time.Duration, err error) {
	graph, err := d.gpu.Capture(record)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(err, d.gpu.FreeGraph(graph)) }()
	for trial := range 3 {
		start := time.Now()
		for range rounds {
			err = cmp.Or(err, d.gpu.Replay(graph))
		}
		if err = cmp.Or(err, d.gpu.Synchronize()); err != nil {
			return 0, err
		}
		if took := time.Since(start) / time.Duration(rounds); trial == 0 || took < best {
			best = took
		}
	}
	return best, nil
}

// Repeat launches the latest run of a GPU's executable again, without its copies,
// and returns how long that took.
func Repeat(compiled backend.Executable) (time.Duration, error) {
	e := compiled.(*executable)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	start := time.Now()
	err := cmp.Or(e.queue(e.latest.segment, e.latest.shape), e.gpu.Synchronize())
	return time.Since(start), err
}

// Bandwidth measures how many bytes a second a device from New reads from a
// buffer of that size, which should be far larger than its caches.
func Bandwidth(gpu backend.Device, bytes int64, rounds int) (_ float64, err error) {
	const threads, blockBytes = 256, 16 << 10
	d := gpu.(*device)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	bytes = roundUp(bytes, blockBytes)
	memory, err := d.allocate(bytes)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(err, d.gpu.Free(memory)) }()
	pass := func(write bool) error {
		r := recorder{device: d}
		launch(&r, sweep, grid{int(bytes / blockBytes), 1, 1}, threads, &sweepArgs{memory, flag(write)})
		return r.err
	}
	if err := cmp.Or(pass(true), d.gpu.Synchronize()); err != nil {
		return 0, err
	}
	took, err := d.timeGraph(rounds, func() error { return pass(false) })
	return float64(bytes) / took.Seconds(), err
}

// A Timing is the time that one kernel takes for one step, over all layers.
type Timing struct {
	Step, Kernel string
	Launches     int
	// Weights is how many bytes of matrices the launches read.
	Weights int64
	Time    time.Duration
}

var layerPrefix = regexp.MustCompile(`^blk\.\d+\.`)

// Profile times the launches of the latest run of a GPU's executable. Each kind
// is replayed alone, from all layers, which needs no timers on the device and
// keeps weights out of its caches. What the executable has cached is lost.
func Profile(compiled backend.Executable, rounds int) ([]Timing, error) {
	e := compiled.(*executable)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.latest.segment == nil {
		return nil, errors.New("nothing has run yet")
	}
	only := func(wanted func(*step, kernel) bool) error {
		return e.record(e.latest.segment, e.latest.shape, wanted)
	}
	isOf := func(s *step, k kernel) func(Timing) bool {
		name := layerPrefix.ReplaceAllString(s.name, "")
		return func(t Timing) bool { return t.Step == name && t.Kernel == kernelTable[k].name }
	}
	var timings []Timing
	err := only(func(s *step, k kernel) bool {
		i := slices.IndexFunc(timings, isOf(s, k))
		if i < 0 {
			i, timings = len(timings), append(timings, Timing{Step: layerPrefix.ReplaceAllString(s.name, ""), Kernel: kernelTable[k].name})
		}
		timings[i].Launches++
		if k != combine {
			timings[i].Weights += s.weights
		}
		return false
	})
	for i := 0; i < len(timings) && err == nil; i++ {
		timings[i].Time, err = e.timeGraph(rounds, func() error {
			return only(func(s *step, k kernel) bool { return isOf(s, k)(timings[i]) })
		})
	}
	return timings, err
}
