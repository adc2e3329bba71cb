package quant

import "math"

// The searches for a group's scale. They try ggml's candidates with its order of
// operations, so that the bits agree. A float32 around a product keeps the
// compiler from fusing it with a sum, which would round otherwise on arm64.

// negligible is the magnitude below which a group counts as zeros.
const negligible = 1e-15

// nearest rounds half to even: floats next to 1.5*2^23 are whole numbers.
func nearest(value float32) int32 {
	return int32(math.Float32bits(float32(value)+0x1.8p23)&0x7fffff) - 0x400000
}

func clamp(value, low, high int32) int32 { return max(low, min(high, value)) }

func magnitude(value float32) float32 {
	return math.Float32frombits(math.Float32bits(value) & math.MaxInt32)
}

// affineSearch approximates 32 weights as scale*code - minimum, with codes up to
// top. It spreads their range over top+from codes, then a tenth more in each step.
type affineSearch struct {
	top   int32
	from  float32
	steps int
}

// affineGroup is a group's weights and how much an error in each counts.
type affineGroup struct {
	values     *[32]float32
	importance [32]float32
	total, sum float32 // of the importances, and of those times the values
}

func (s affineSearch) fit(codes *[32]byte, values *[32]float32) (scale, minimum float32) {
	g := affineGroup{values: values}
	g.weigh()
	offset, largest := span(values[:])
	if offset > 0 {
		offset = 0
	}
	if largest == offset {
		clear(codes[:])
		return 0, -offset
	}
	inverse := float32(s.top) / (largest - offset)
	scale = 1 / inverse
	g.regress(codes, inverse, offset, s.top)
	least := g.loss(codes, scale, offset)
	var tried [32]byte
	for step := range s.steps + 1 {
		inverse = (s.from + float32(0.1*float32(step)) + float32(s.top)) / (largest - offset)
		triedScale, triedOffset, ok := g.regress(&tried, inverse, offset, s.top)
		if !ok {
			continue
		}
		if loss := g.loss(&tried, triedScale, triedOffset); loss < least {
			*codes, least, scale, offset = tried, loss, triedScale, triedOffset
		}
	}
	return scale, -offset
}

func (g *affineGroup) weigh() {
	var squares float32
	for _, value := range g.values {
		squares += float32(value * value)
	}
	typical := float32(math.Sqrt(float64(squares / 32)))
	for i, value := range g.values {
		g.importance[i] = typical + magnitude(value)
		g.total += g.importance[i]
		g.sum += float32(g.importance[i] * value)
	}
}

// regress picks codes, and returns the line through them of least squared error
// whose offset is not positive.
func (g *affineGroup) regress(codes *[32]byte, inverse, start float32, top int32) (scale, offset float32, ok bool) {
	var sum, squares, products float32
	for i, value := range g.values {
		code := clamp(nearest(inverse*(value-start)), 0, top)
		codes[i] = byte(code)
		weighted := float32(g.importance[i] * float32(code))
		sum += weighted
		squares += float32(weighted * float32(code))
		products += float32(weighted * value)
	}
	determinant := float32(g.total*squares) - float32(sum*sum)
	scale = (float32(g.total*products) - float32(g.sum*sum)) / determinant
	offset = (float32(squares*g.sum) - float32(sum*products)) / determinant
	if offset > 0 {
		scale, offset = products/squares, 0
	}
	return scale, offset, determinant > 0
}

func (g *affineGroup) loss(codes *[32]byte, scale, offset float32) (loss float32) {
	for i, value := range g.values {
		miss := float32(scale*float32(codes[i])) + offset - value
		loss += float32(g.importance[i] * float32(miss*miss))
	}
	return loss
}

// fitSymmetric approximates 16 weights as scale*(code-32), with codes up to 63.
// An error counts by its weight's square.
func fitSymmetric(codes *[16]byte, values *[16]float32) (scale float32) {
	largest := extreme(values[:])
	if magnitude(largest) < negligible {
		clear(codes[:])
		return 0
	}
	var gain float32 // what the best scale takes off the squared error
	products, squares := correlate(codes, values, -32/largest)
	if squares != 0 {
		scale = products / squares
		gain = scale * products
	}
	var tried [16]byte
	for step := -9; step <= 9; step++ {
		if step == 0 {
			continue
		}
		products, squares = correlate(&tried, values, -(32+float32(0.1*float32(step)))/largest)
		if squares > 0 && products*products > gain*squares {
			*codes, scale = tried, products/squares
			gain = scale * products
		}
	}
	return scale
}

func correlate(codes *[16]byte, values *[16]float32, inverse float32) (products, squares float32) {
	for i, value := range values {
		code := clamp(nearest(inverse*value), -32, 31)
		codes[i] = byte(code + 32)
		importance := value * value
		products += float32(importance * value * float32(code))
		squares += float32(importance * float32(code) * float32(code))
	}
	return products, squares
}
