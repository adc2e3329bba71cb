package main

// peakSums is enough independent sums to hide the latency of a product.
const peakSums = 12

// peak emits a loop of byte products that touches no memory, and returns how many it makes in a round.
func (f *file) peak() string {
	return f.function("Peak", "rounds int", "products int", func(a *asm) {
		weights, x, each := a.load(a.constant(1)), a.load(a.constant(3)), a.bytes
		sums := make([]sum, peakSums)
		for i := range sums {
			sums[i] = sum{a.zero(), 1}
		}
		a.loop(a.loadArgument("rounds"), 1, func() {
			for i := range sums {
				if a.i8mm {
					a.op("SMMLA", weights, x, sums[i].vec)
					each = 2 * a.bytes
				} else {
					a.multiplyAdd(&sums[i], weights, activations{vec: x})
				}
			}
		})
		a.op("MOVQ", peakSums*each, a.argument("products"))
	})
}
