package gpu

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"mkbundle/internal/gpu/driver"
)

// A launchMode is a way to queue a segment. All give the same bits.
type launchMode int

// From the slowest to the fastest.
const (
	oneByOne launchMode = iota
	serialGraphs
	overlappingGraphs
)

func (m launchMode) String() string {
	return [...]string{"launch by launch", "graphs", "graphs of overlapping kernels"}[m]
}

// launching is what a device knows of its driver's graphs.
type launching struct {
	// best is what the driver's version promises, and latest what the last capture came to.
	best, latest launchMode
	// After a failed capture the next wait batches do without. The pause doubles with
	// each failure in a row, so a passing fault costs little, and a lasting one too.
	wait, pause int
}

const longestPause = 1024

type graphKey struct {
	segment *segment
	shape   shape
}

type capturedGraph struct {
	driver.Graph
	lastUse int64 // in the executable's runs
}

// graphsPerSegment bounds the driver's memory for graphs. Capturing one again
// costs a few milliseconds.
const graphsPerSegment = 32

// queue queues a segment's launches, as a graph that is captured on first use.
func (e *executable) queue(s *segment, shape shape) error {
	key := graphKey{s, shape}
	e.latest = key
	e.runs++
	if !slices.ContainsFunc(s.steps, func(s step) bool { return shape.of(s.selected).rows > 0 }) {
		return nil
	}
	if e.captured[key] == nil {
		if err := e.capture(key); err != nil {
			return err
		}
	}
	graph := e.captured[key]
	if graph == nil {
		return e.record(s, shape, nil)
	}
	graph.lastUse = e.runs
	return e.gpu.Replay(graph.Graph)
}

// capture adds the key's graph, in the fastest mode that the driver takes, if any.
func (e *executable) capture(key graphKey) error {
	l := &e.launching
	if l.wait > 0 {
		l.wait--
		return nil
	}
	if len(e.captured) >= graphsPerSegment*len(e.segments) {
		if err := e.freeOldestGraph(); err != nil {
			return err
		}
	}
	for l.latest = l.best; l.latest > oneByOne; l.latest-- {
		graph, err := e.gpu.Capture(func() error { return e.record(key.segment, key.shape, nil) })
		if err == nil {
			e.captured[key], l.pause = &capturedGraph{Graph: graph}, 0
			return nil
		}
		if _, refused := errors.AsType[*driver.Error](err); !refused {
			return err
		}
	}
	l.wait, l.pause = l.pause, min(2*l.pause+1, longestPause)
	return nil
}

// Graphs may be freed when none is queued, which is between runs.

func (e *executable) freeOldestGraph() error {
	oldest := slices.MinFunc(slices.Collect(maps.Keys(e.captured)), func(a, b graphKey) int {
		return cmp.Compare(e.captured[a].lastUse, e.captured[b].lastUse)
	})
	defer delete(e.captured, oldest)
	return e.gpu.FreeGraph(e.captured[oldest].Graph)
}

func (e *executable) freeGraphs() (err error) {
	for _, graph := range e.captured {
		err = cmp.Or(err, e.gpu.FreeGraph(graph.Graph))
	}
	clear(e.captured)
	return err
}
