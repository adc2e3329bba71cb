//go:build full

package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/standin"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/op"
)

func batchAt(start, rows int) *backend.Batch {
	span := backend.Span{Start: start, Rows: rows, Outputs: 1, Pages: []int32{2, 0, 3, 1}, WindowPages: []int32{1, 3, 0, 2}}
	b := &backend.Batch{Spans: []backend.Span{span}}
	for i := range rows {
		b.Tokens = append(b.Tokens, int32((start+i)*37%512))
	}
	return b
}

func limitsOf(part backend.Part) backend.Limits {
	l, program := smallLimits, op.Program{Ops: part.Segments[0].Ops}
	if l.Window = program.Window(); l.Window > 0 {
		l.WindowPages = l.Pages
	}
	l.Slots = len(part.States())
	return l
}

// converse returns the logits after a prompt and after each of three tokens.
func converse(d backend.Device, part backend.Part) ([]float32, error) {
	e, err := d.Compile(context.Background(), part, limitsOf(part))
	if err != nil {
		return nil, err
	}
	var all []float32
	for _, b := range []*backend.Batch{batchAt(0, 31), batchAt(31, 1), batchAt(32, 1), batchAt(33, 1)} {
		logits := make([]float32, part.Segments[0].Out[0].Width)
		err = errors.Join(err, e.Run(0, b, nil, [][]float32{logits}))
		all = append(all, logits...)
	}
	return all, errors.Join(err, e.Close())
}

func agreesWithRef(t *testing.T, got []float32, part backend.Part) {
	t.Helper()
	// Each of a model's ten products in a row may add the error allowed to one.
	if off := relativeSquare(got, must(converse(ref.New(), part))(t)); !(off <= 10*5e-4) {
		t.Errorf("the logits have a relative squared error of %.2g", off)
	}
}

func count(s *standin.Installation, prefix, suffix string) int {
	return len(slices.DeleteFunc(s.Records(), func(r string) bool { return !strings.HasPrefix(r, prefix) || !strings.HasSuffix(r, suffix) }))
}

func floatsModel(t *testing.T) backend.Part { return wholeModel(t, testmodel.Options{Type: quant.F16}) }

// eachType gives the matrices each type that has kernels in turn.
func eachType(d *device) testmodel.Options {
	types, next := Types(d), 0
	chosen := map[string]quant.Type{}
	return testmodel.Options{TypeOf: func(name string, _, _ int) quant.Type {
		if _, ok := chosen[name]; !ok {
			chosen[name], next = types[next%len(types)], next+1
		}
		return chosen[name]
	}}
}

func TestEveryWayToLaunchGivesTheSameBits(t *testing.T) {
	var want []float32
	for _, c := range []struct {
		target, refuse, launching string
		graphs                    int
	}{
		{"sm_90", "", "graphs of overlapping kernels", 2},
		{"compute_90", "", "graphs of overlapping kernels", 2},
		{"sm_90", "overlap", "graphs", 4},
		{"compute_90", "graphs", "launch by launch", 0},
	} {
		t.Run(c.target+"/"+c.launching, func(t *testing.T) {
			t.Setenv("STANDIN_REFUSE", c.refuse)
			s := install(t)
			d, ptx := emulated(t, s, c.target, nil)
			dev := open(t, d, 0, ptx, Options{})
			part := wholeModel(t, eachType(dev))
			got := must(converse(dev, part))(t)
			if Launching(dev) != c.launching || count(s, "graph", "") != c.graphs {
				t.Errorf("launched as %q, with %d captures", Launching(dev), count(s, "graph", ""))
			}
			if want == nil {
				want = got
				agreesWithRef(t, got, part)
			} else if !slices.Equal(got, want) {
				t.Error("the logits differ")
			}
		})
	}
}

// The stand-ins refuse a call on a thread whose current device is another.
func TestTwoDevicesOnManyThreads(t *testing.T) {
	for _, target := range []string{"gfx1030", "compute_75"} {
		t.Run(target, func(t *testing.T) {
			t.Setenv("STANDIN_DEVICES", "2")
			d, ptx := emulated(t, install(t), target, someTypes)
			devices := []*device{open(t, d, 0, ptx, Options{}), open(t, d, 1, ptx, Options{})}
			part := wholeModel(t, testmodel.Options{Type: quant.Q8_0, Layers: 1})
			var group sync.WaitGroup
			results, failures := make([][]float32, 4), make([]error, 4)
			for i := range results {
				group.Go(func() { results[i], failures[i] = converse(devices[i%2], part) })
			}
			group.Wait()
			for i, logits := range results {
				agreesWithRef(t, must(logits, failures[i])(t), part)
			}
		})
	}
}

func TestSizeIsEnoughAndFailureFreesAll(t *testing.T) {
	d, _ := emulated(t, install(t), "gfx900", nil)
	dev, part := open(t, d, 0, nil, Options{}), floatsModel(t)
	dev.packBytes = 1 << 20
	size := dev.Size(part, smallLimits).Total()
	failures := 0
	for limit := size; limit > 0; limit -= size / 8 {
		t.Setenv("STANDIN_VRAM", fmt.Sprint(limit))
		e, err := dev.Compile(t.Context(), part, smallLimits)
		if err == nil {
			err = e.Close()
		} else if errors.Is(err, backend.ErrOutOfMemory) && limit < size {
			err, failures = nil, failures+1
		}
		if free, _, _ := dev.gpu.Memory(); err != nil || free != limit {
			t.Fatalf("with %d of %d bytes: %v, and %d are free after", limit, size, err, free)
		}
	}
	if failures < 4 {
		t.Errorf("only %d limits were too small", failures)
	}
}

func TestUnifiedMemory(t *testing.T) {
	for _, c := range []struct {
		name, variable, value, advice string
		fits                          bool
	}{
		{"supported", "STANDIN_ADVICE", "", "ok", true},
		{"advice fails", "STANDIN_ADVICE", "fail", "failed", true},
		{"unsupported", "STANDIN_MANAGED", "0", "", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			t.Setenv("STANDIN_VRAM", "100000")
			s := install(t)
			d, _ := emulated(t, s, "gfx900", nil)
			dev, part := open(t, d, 0, nil, Options{Managed: true}), floatsModel(t)
			if info := dev.Info(); info.Unified != c.fits || info.Backend != "hip" || (info.Free > 100000) != c.fits {
				t.Errorf("the device is %+v", info)
			}
			logits, err := converse(dev, part)
			if !c.fits {
				if !errors.Is(err, backend.ErrOutOfMemory) {
					t.Errorf("got %v, want to be out of memory", err)
				}
				return
			}
			agreesWithRef(t, must(logits, err)(t), part)
			if managed, advised := count(s, "alloc 0 managed", "ok"), count(s, "advise", c.advice); managed == 0 || advised != managed {
				t.Errorf("%d managed allocations were advised %d times", managed, advised)
			}
		})
	}
}

func TestAnOldROCmGetsNoGraphs(t *testing.T) {
	t.Setenv("STANDIN_DRIVER", "50221153")
	s := install(t)
	d, _ := emulated(t, s, "gfx1030", someTypes)
	part := wholeModel(t, testmodel.Options{Type: quant.Q8_0, Layers: 1})
	agreesWithRef(t, must(converse(open(t, d, 0, nil, Options{}), part))(t), part)
	if graphs := count(s, "graph", ""); graphs > 0 {
		t.Errorf("%d graphs were captured", graphs)
	}
}

func TestABuildForAnotherGPUIsNamed(t *testing.T) {
	d, _ := emulated(t, install(t), "gfx900", nil)
	t.Setenv("STANDIN_ARCH", "gfx90c")
	_, err := New(must(d.Open(0, nil))(t), Options{})
	if failure, ok := errors.AsType[*driver.Error](err); !ok || failure.Code != 209 {
		t.Errorf("got %v, want error 209", err)
	}
}

// Matrices larger than a piece upload in several, and many rows take the geometry of an output layer.
func TestALargeMatrix(t *testing.T) {
	t.Setenv("STANDIN_PROCESSORS", "1")
	d, _ := emulated(t, install(t), "gfx1030", someTypes)
	dev := open(t, d, 0, nil, Options{})
	part := wholeModel(t, testmodel.Options{Type: quant.Q8_0, Layers: 1, Vocab: 32003, TiedOutput: true})
	if table := part.Segments[0].Ops[0].Func.(*op.Embed).Table; pieceTiles(table)*tileRows >= table.Rows {
		t.Fatal("the table fits one piece")
	}
	agreesWithRef(t, must(converse(dev, part))(t), part)
}

func TestGraphsAreBounded(t *testing.T) {
	s := install(t)
	d, _ := emulated(t, s, "gfx1030", someTypes)
	in, out := op.Value{ID: 0, Width: 4}, op.Value{ID: 1, Width: 4}
	part := backend.Part{Segments: []backend.Segment{{
		Ops: []op.Op{{Func: &op.Add{}, In: []op.Value{in, in}, Out: out}}, In: []op.Value{in}, Out: []op.Value{out},
	}}}
	e := must(open(t, d, 0, nil, Options{}).Compile(t.Context(), part, backend.Limits{Rows: 64, Outputs: 64, Spans: 1, Pages: 4}))(t)
	defer e.Close()
	shapes := map[shape]bool{}
	for _, rows := range []int{1, 2, 4, 8, 16, 32, 64} {
		for outputs := range rows + 1 {
			b := batchAt(0, rows)
			b.Spans[0].Outputs = outputs
			sums := make([]float32, 4*rows)
			if err := e.Run(0, b, [][]float32{slices.Repeat([]float32{float32(outputs)}, 4*rows)}, [][]float32{sums}); err != nil {
				t.Fatal(err)
			}
			if slices.Min(sums) != float32(2*outputs) || len(e.(*executable).captured) > graphsPerSegment {
				t.Fatalf("got %v with %d graphs", sums, len(e.(*executable).captured))
			}
			shapes[e.(*executable).latest.shape] = true
			// Decoding goes on between the other batches.
			if err := e.Run(0, batchAt(0, 1), [][]float32{make([]float32, 4)}, [][]float32{make([]float32, 4)}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if len(shapes) <= graphsPerSegment {
		t.Errorf("%d shapes do not reach the bound", len(shapes))
	}
	if captures := count(s, "graph", ""); captures != len(shapes) {
		t.Errorf("%d captures of %d shapes: a graph in use was discarded", captures, len(shapes))
	}
}

func TestGraphsReturnAfterAPassingFault(t *testing.T) {
	s := install(t)
	d, _ := emulated(t, s, "gfx1030", someTypes)
	dev, part := open(t, d, 0, nil, Options{}), wholeModel(t, testmodel.Options{Type: quant.Q8_0, Layers: 1})
	t.Setenv("STANDIN_REFUSE", "graph-memory")
	want := must(converse(dev, part))(t)
	if Launching(dev) != "launch by launch" {
		t.Errorf("without memory for graphs it launched as %q", Launching(dev))
	}
	t.Setenv("STANDIN_REFUSE", "")
	if got := must(converse(dev, part))(t); !slices.Equal(got, want) || Launching(dev) != "graphs" {
		t.Errorf("afterwards it launched as %q, or the logits differ", Launching(dev))
	}
}
