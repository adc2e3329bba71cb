package gpu

import (
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

var smallLimits = backend.Limits{Rows: 40, Outputs: 2, Spans: 2, Pages: 4}

func launchesOf(t *testing.T, o testmodel.Options, shape shape) (names []string) {
	d := unopened()
	d.features.tensorTypes, d.features.tensorCores = ^typeSet(0), 1
	err := d.record(d.lower(wholeModel(t, o), smallLimits).segments[0], shape, func(_ *step, k kernel) bool {
		names = append(names, kernelTable[k].name)
		return false
	})
	return must(names, err)(t)
}

func TestLaunchesOfALayer(t *testing.T) {
	for _, c := range []struct {
		name  string
		shape shape
		want  string
	}{
		{"decode", shape{whole: counts{rows: 1, singles: 1}, selected: counts{rows: 1}},
			"normalize multiply_vectors_1 rotate_and_store attend_split join_splits " +
				"multiply_vectors_1 normalize multiply_vectors_1 multiply_vectors_1"},
		{"prefill", shape{whole: counts{rows: 64, runs: 1}, selected: counts{rows: 1}},
			"normalize multiply_tensor_64 rotate_and_store attend_tensor_64 join_splits " +
				"multiply_tensor_64 normalize multiply_tensor_64 combine multiply_tensor_64 join_products"},
		{"draft", shape{whole: counts{rows: 4, runs: 1}, selected: counts{rows: 4}},
			"normalize multiply_vectors_4 rotate_and_store attend_tensor_64 join_splits " +
				"multiply_vectors_4 normalize multiply_vectors_4 multiply_vectors_4"},
	} {
		t.Run(c.name, func(t *testing.T) {
			want := strings.Fields("embed " + c.want + " normalize")
			if got := launchesOf(t, testmodel.Options{TypeOf: testmodel.Q4KM}, c.shape); !slices.Equal(got[:len(want)], want) {
				t.Errorf("got %v, want it to start with %v", got, want)
			}
		})
	}
}

func TestLayersShareScratchAndTiedWeightsOneCopy(t *testing.T) {
	size := func(o testmodel.Options) backend.Bytes { return unopened().Size(wholeModel(t, o), smallLimits) }
	if few, many := size(testmodel.Options{Layers: 3}), size(testmodel.Options{Layers: 9}); few.Scratch != many.Scratch {
		t.Errorf("scratch grows with the layers, from %d to %d", few.Scratch, many.Scratch)
	}
	tied := testmodel.Options{Type: quant.Q4_0, TiedOutput: true}
	if got, file := size(tied).Weights, int64(len(testmodel.Bytes(tied))); got > file {
		t.Errorf("the weights take %d bytes, more than their file's %d", got, file)
	}
}

func TestCheckRefuses(t *testing.T) {
	product := func(typ quant.Type, rows int) op.Op {
		return op.Op{Func: &op.MatMul{Weights: &op.Matrix{Type: typ, Rows: rows, Cols: 32}}, Out: op.Value{Width: rows}}
	}
	attend := func(c op.Cache) op.Op {
		return op.Op{Func: &op.Attention{Cache: &c, Heads: 1}, In: make([]op.Value, 3)}
	}
	experts := func(down quant.Type) op.Op {
		bank := func(typ quant.Type) op.Bank { return op.Bank{Weights: &op.Matrix{Type: typ, Cols: 256}} }
		return op.Op{Func: &op.Experts{Count: 64, Used: 8, Gate: bank(quant.Q8_0), Up: bank(quant.Q8_0), Down: bank(down)}}
	}
	for want, c := range map[string]struct {
		op   op.Op
		rows int
	}{
		"compiled without Q4_0":     {product(quant.Q4_0, 8), 1},
		"at most 16384 tokens":      {product(quant.Q8_0, 8), 16385},
		"rows of at most":           {product(quant.Q8_0, 1<<20), 1},
		"no GPU kernel for F8_E4M3": {product(quant.F8_E4M3, 8), 1},
		"compiled without IQ3_S":    {experts(quant.IQ3_S), 1},
		"too many experts":          {experts(quant.Q8_0), 8192},
		"multiple of 4":             {attend(op.Cache{Heads: 1, HeadWidth: 30}), 1},
	} {
		err := unopened(quant.Q8_0).Check(c.op, backend.Limits{Rows: c.rows, Spans: 1, Pages: 1})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
