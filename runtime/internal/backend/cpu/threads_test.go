package cpu

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"mkbundle/internal/host"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/backendtest"
	"mkbundle/runtime/internal/op"
)

func TestThreadsFitTheMachine(t *testing.T) {
	sockets := host.Topology{Nodes: [][]int{{0}, {1}}, NodeCores: 32}
	for name, c := range map[string]struct {
		topology  host.Topology
		threads   int
		automatic bool
		widths    []int
		nodes     int
	}{
		"a laptop":                 {host.Topology{}, 8, true, []int{8}, 0},
		"efficiency cores":         {host.Topology{FastCores: 8}, 24, true, []int{24, 8}, 0},
		"the user's choice":        {host.Topology{FastCores: 8}, 24, false, []int{24}, 0},
		"a workstation":            {host.Topology{}, 32, true, []int{32, 24, 16}, 0},
		"two sockets":              {sockets, 64, true, []int{64}, 2},
		"a container on a big one": {sockets, 4, true, []int{4}, 0},
	} {
		d := &device{threads: c.threads}
		if d.fit(c.topology, c.automatic); !slices.Equal(d.widths, c.widths) || len(d.nodes) != c.nodes {
			t.Errorf("%s: widths %v on %d nodes", name, d.widths, len(d.nodes))
		}
	}
}

func TestDecodingFindsItsFastestWidthAgainAndAgain(t *testing.T) {
	var w widthTrial
	for _, times := range [][]time.Duration{{30, 20, 25}, {30, 40, 25}, {10, 40, 25}} {
		var total time.Duration
		for step := range trialPeriod {
			elapsed := times[w.chosen]
			if total += elapsed; step%5 == 2 {
				elapsed *= 9 // another program
			}
			w.observe(elapsed, len(times))
		}
		if best := slices.Min(times) * trialPeriod; total > best*102/100 {
			t.Errorf("with %v, the steps took %d, and could have taken %d", times, total, best)
		}
	}
}

func TestWidthsAndNodesChangeNoBit(t *testing.T) {
	d := open(t, Options{Threads: 5}).(*device)
	d.widths, d.nodes = []int{5, 2, 1}, [][]int{{0}, {0}}
	backendtest.Run(t, d, backendtest.Options{Types: []quant.Type{quant.Q8_0}, Invariant: true, Only: "Invariant/"})
}

// Each row is marked with the node that preloads it, and then looked at by the node whose task reads it.
func TestANodePreloadsTheRowsThatItDecodesWith(t *testing.T) {
	const nodes, cols = 4, 64
	x := op.Value{Width: cols}
	segment := backend.Segment{In: []op.Value{x}}
	for i, rows := range []int{4096, 1000, 1000} {
		m := &op.Matrix{Type: quant.Q8_0, Rows: rows, Cols: cols, Data: make([]byte, rows*quant.Q8_0.RowBytes(cols))}
		segment.Ops = append(segment.Ops, op.Op{Func: &op.MatMul{Weights: m}, In: segment.In, Out: op.Value{ID: 1 + i, Width: rows}})
	}
	d := open(t, Options{Threads: 64}).(*device)
	e := newExecutable(d, backend.Part{Segments: []backend.Segment{segment}}, backend.Limits{Rows: 1, Outputs: 1, Spans: 1, Pages: 1})
	for node := range nodes {
		for _, data := range e.weightsOf(node, nodes) {
			copy(data, bytes.Repeat([]byte{byte(1 + node)}, len(data)))
		}
	}
	s := e.segments[0][1].stage.(*productStage)
	s.list = func(list []product) []product {
		for _, p := range s.dense {
			p.tokens = 1
			list = append(list, p)
		}
		return list
	}
	e.workers = make([]workspace, 1)
	tasks, local := s.prepare(), 0
	for task := range tasks {
		taken := s.take(task, 0)
		for i := range taken.count {
			row := taken.first + i
			if taken.apart > 0 {
				row = taken.first + i/taken.streams + i%taken.streams*taken.apart
			}
			if mark := int(taken.main.weights.Row(row)[0]); mark == 0 {
				t.Fatalf("no node preloads row %d", row)
			} else if mark == 1+task*nodes/tasks {
				local++
			}
		}
	}
	if local < 6096*97/100 {
		t.Errorf("only %d of 6,096 rows are on their readers' nodes", local)
	}
}
