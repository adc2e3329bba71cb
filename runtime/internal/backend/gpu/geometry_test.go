package gpu

import (
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func productOf(p *program, cols int, widths ...int) *product {
	m := &product{program: p, in: &value{Value: op.Value{Width: cols}}, operand: &operand{kind: quant.Q8_0}}
	for _, width := range widths {
		m.factors = append(m.factors, factor{out: &value{Value: op.Value{Width: width}}})
	}
	return m
}

// The products are those of an 8B Llama, and the processors an H100's.
func TestSmallBatchesFillTheGPU(t *testing.T) {
	p := &program{device: unopened()}
	for name, m := range map[string]*product{
		"q, k and v":  productOf(p, 4096, 4096, 1024, 1024),
		"output":      productOf(p, 4096, 4096),
		"gate and up": productOf(p, 4096, 14336, 14336),
		"down":        productOf(p, 14336, 4096),
	} {
		for rows := 32; rows <= 128; rows += 32 {
			d := m.deal(rows)
			blocks := d.blocks * m.blocks(panelPairs) * divideUp(m.slabs(), m.splitSlabs(d))
			if 10*blocks < 7*p.processors || d.blocks*d.tokens > rows+32 {
				t.Errorf("%s, %d rows: %d blocks of %d tokens for %d processors", name, rows, blocks, d.tokens, p.processors)
			}
		}
		if d := m.deal(2048); m.splitSlabs(d) != m.slabs() {
			t.Errorf("%s is split although a prompt fills the GPU", name)
		}
	}
}

func TestExpertPanelsFitTheirTokens(t *testing.T) {
	m := &mixture{Experts: &op.Experts{Count: 128, Used: 8}, program: &program{}}
	for rows, want := range map[int]int{16: 1, 32: 32, 256: 32, 512: 64, 2048: 128} {
		if got := m.shareTokens(rows); got != want {
			t.Errorf("%d rows: panels of %d tokens, want %d", rows, got, want)
		}
	}
}

// A block reads each of its positions once, so a draft must be one run and one block of queries.
func TestADraftReadsTheCacheOnce(t *testing.T) {
	const drafted = 7
	for _, tensorCores := range []int32{0, 1} {
		d := unopened()
		d.features.tensorCores = tensorCores
		p := d.lower(backend.Part{}, backend.Limits{Rows: 512, Outputs: 8, Spans: 1, Pages: 128})
		b := &backend.Batch{Tokens: make([]int32, drafted), Spans: []backend.Span{{Start: 4000, Rows: drafted, Pages: make([]int32, 128)}}}
		_, shape := p.tables.write(make([]byte, p.tables.buffer.bytes), b, p.limits)
		if want := (counts{rows: 8, runs: 1}); shape.whole != want {
			t.Fatalf("the draft has the shape %+v, want %+v", shape.whole, want)
		}
		a := &attention{Attention: &op.Attention{Heads: 32, Cache: &op.Cache{Heads: 8, HeadWidth: 128}}, program: p}
		if pass := a.pass(1, 8, 0); pass.blocks != 1 || pass.splits*a.Cache.Heads < p.processors {
			t.Errorf("tensor cores %d: %d blocks read a position, and there are %d splits", tensorCores, pass.blocks, pass.splits)
		}
	}
}

func TestUseLeavesWhatIsCompiled(t *testing.T) {
	d := unopened()
	d.Use(Variants{"split-K": "off", "widest panel": "unknown", "single rows": "tensor"})
	p := d.lower(backend.Part{}, smallLimits)
	d.Use(nil)
	// Without tensor cores, the last is not offered.
	if want := (chosen{splitK: 2}); p.chosen != want || d.chosen != (chosen{}) {
		t.Errorf("the program has %v, want %v; the device has %v", p.chosen, want, d.chosen)
	}
}
