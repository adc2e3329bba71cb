package gpu

import (
	"math/bits"

	"mkbundle/internal/quant"
)

// The geometry of kernels/cuda/panels.cuh. A panel has narrowPanel tokens, twice that, or widePanel.
const (
	narrowPanel, widePanel = 32, 128
	panelRows              = 128
	panelThreads           = 256
	panelPairs             = panelRows / (2 * tileRows)
	stageSlabs             = 2
	// shortestSplit is about the fewest slabs that repay writing and joining their sums.
	shortestSplit = 8
)

// panelFor returns the narrowest panel that holds that many tokens, or the widest.
func (c chosen) panelFor(tokens int) int {
	widest := widePanel
	if c.is(widestPanel, "64") {
		widest /= 2
	}
	panel := narrowPanel
	for panel < min(tokens, widest) {
		panel *= 2
	}
	return panel
}

// splitSlabs returns how many of a row's slabs a block takes. Split-K makes as many
// blocks as can be resident at once: a second, thin wave would leave the GPU idle.
func (p *product) splitSlabs(d dealing) int {
	if d.shares != 0 || p.program.chosen.is(splitK, "off") {
		return p.slabs() // experts make many blocks as it is
	}
	wanted := p.program.processors
	if d.tokens < widePanel {
		wanted *= 2
	}
	if p.program.chosen.is(splitK, "two waves") {
		wanted *= 2
	}
	splits := max(1, min(wanted/(d.blocks*p.blocks(panelPairs)), divideUp(p.slabs(), shortestSplit)))
	return roundUp(divideUp(p.slabs(), splits), stageSlabs)
}

// reserveSplits makes room for the split sums of a dense product, in any batch.
func (p *product) reserveSplits() {
	for rows := fewRows; rows <= p.in.capacity; rows = bucket(rows + 1) {
		d := p.deal(rows)
		if d.tokens < narrowPanel {
			continue
		}
		splits := divideUp(p.slabs(), p.splitSlabs(d))
		if splits > 1 {
			p.program.reserveSplitSums(sizeOf[float32](splits * rows * p.blocks(panelPairs) * panelRows))
		} else if rows > widePanel {
			return // larger batches only make more blocks
		}
	}
}

func (p *product) launchPanels(r *recorder, d dealing, args *productArgs) {
	k := multiplyPlain32
	if r.features.tensorTypes.has(p.factors[0].kind) && p.program.chosen.is(matrices, "cooperative") {
		k = multiplyTensor32
	}
	k += kernel(bits.TrailingZeros(uint(d.tokens / narrowPanel)))
	args.splitSlabs = int32(p.splitSlabs(d))
	splits := divideUp(p.slabs(), int(args.splitSlabs))
	weights := panelRows * divideUp(p.in.Width, splits)
	r.next = cost{scalar: weights * d.tokens, bytes: p.bytesOf(weights)}
	if p.operand.kind == quant.Q8_0 {
		r.next.panel, r.next.scalar = r.next.scalar, 0
	}
	if splits == 1 {
		launch(r, k, grid{d.blocks, p.dealPairs(r, args, panelPairs, nil), 1}, panelThreads, args)
		return
	}
	args.splitSums = p.program.splitSums.at()
	blocks, outputs := p.dealPairs(r, args, panelPairs, p.next), panelRows
	if p.gated {
		outputs /= 2
	}
	launch(r, k, grid{d.blocks, blocks, splits}, panelThreads, args)
	r.next.bytes = int(sizeOf[float32](8 * panelThreads * splits))
	launch(r, joinProducts, grid{r.rows * outputs / (4 * panelThreads), blocks, 1}, panelThreads, args)
}
