package main

// peakSums is enough independent sums to hide the latency of a product.
const peakSums = 12

// peak emits a loop of byte products that touches no memory, and returns how many it makes in a round.
func (f *file) peak() string {
	return f.function("Peak", "rounds int", "products int", func(a *asm) {
		weights, activations := a.load(a.constant(1)), a.load(a.constant(3))
		sums := make([]sum, peakSums)
		for i := range sums {
			sums[i] = sum{a.zero(), 1}
		}
		a.loop(a.loadArgument("rounds"), 1, func() {
			for i := range sums {
				a.multiplyAdd(&sums[i], weights, activations)
			}
		})
		a.op("MOVQ", peakSums*a.bytes, a.argument("products"))
	})
}
