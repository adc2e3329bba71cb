package backendtest

import (
	"fmt"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// shapeCases have the proportions and magnitudes of published models, cut down in what does not choose a path.
func shapeCases(types []quant.Type) []testCase {
	var cases []testCase
	add := func(name string, tolerance float64, batches func(*trial) []*backend.Batch, record func(*trial)) {
		cases = append(cases, testCase{"Shapes/" + name, false, func(t *trial) error {
			record(t)
			return t.agree(tolerance, batches(t)...)
		}})
	}
	for _, typ := range []quant.Type{quant.F16, quant.BF16, quant.Q4_0, quant.Q8_0, quant.Q4_K, quant.Q6_K, quant.MXFP4, quant.IQ3_S} {
		if !slices.Contains(types, typ) {
			continue
		}
		// Such rows do not fit a cache at once, so a product adds up pieces of them.
		add(fmt.Sprint("long rows/", typ), tolerance(typ), (*trial).promptBatches, func(t *trial) { t.output(t.linear(t.input(5376), typ, 33)) })
		// Gemma's activations pass the largest F16, to which only F16 weights may round them.
		if typ != quant.F16 {
			add(fmt.Sprint("large inputs/", typ), tolerance(typ), (*trial).promptBatches, func(t *trial) {
				t.output(t.linear(t.scaledInput(256, 1e5), typ, 32))
			})
		}
	}

	// Qwen2.5 7B, Qwen3 235B and Gemma 4's full layers.
	for _, s := range [][3]int{{14, 2, 128}, {16, 1, 128}, {8, 1, 512}} {
		add(fmt.Sprintf("%d heads on %d of %d", s[0], s[1], s[2]), rounded, (*trial).promptBatches, func(t *trial) { t.attend(attention(s[0], s[1], s[2])) })
	}
	add("Q8 heads of 512", chained, (*trial).briefBatches, func(t *trial) { t.attend(cached(attention(2, 1, 512), op.CacheQ8, op.CacheQ8)) })
	add("sinks in a long window", rounded, (*trial).longBatches, func(t *trial) {
		f := sliding(attention(2, 1, 32), 128)
		f.Sinks = []float32{4, -1}
		t.attend(f)
	})
	add("long and bidirectional", rounded, (*trial).longBatches, func(t *trial) {
		f := attention(1, 1, 32)
		f.Bidirectional = true
		t.attend(f)
	})
	add("long shared cache", rounded, (*trial).longBatches, func(t *trial) {
		f := sliding(attention(2, 1, 32), 150)
		t.attend(f)
		t.output(t.record(f, 64, t.selected(t.scaledInput(64, 2))))
	})
	if typ := commonType(types); typ.BlockValues() <= 32 {
		// gpt-oss's 2,880 and Gemma 4's 704 are no multiples of 128.
		add("experts of odd blocks", chained, (*trial).briefBatches, func(t *trial) { t.mix(t.experts(typ, 3, 2, 160, 96)) })
	}
	return cases
}

// promptBatches is a prompt of more rows than any kernel for few takes, and one generated token.
func (t *trial) promptBatches() []*backend.Batch {
	s := t.sequences(1, 32)[0]
	return []*backend.Batch{t.batch(s.prompt(17)), t.batch(s.generate(1))}
}
