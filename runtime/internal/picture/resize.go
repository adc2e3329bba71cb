package picture

import (
	"encoding/binary"
	"math"
)

// A Filter weighs the pixels around a point.
type Filter int

// Pillow's filters.
const (
	Bilinear Filter = iota
	Bicubic
	Lanczos
)

func (f Filter) radius() float64 { return float64(f + 1) }

func (f Filter) weight(x float64) float64 {
	const a = -0.5 // of Keys' cubic
	x = math.Abs(x)
	switch {
	case x >= f.radius():
		return 0
	case f == Bilinear:
		return 1 - x
	case f == Lanczos:
		return sinc(x) * sinc(x/3)
	case x < 1:
		return ((a+2)*x-(a+3))*x*x + 1
	}
	return (((x-5)*x+8)*x - 4) * a
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(x*math.Pi) / (x * math.Pi)
}

// Weights are fixed-point. Their magnitudes sum to under 2, so a sum over
// bytes fits an int32.
const (
	fractionBits = 22
	half         = 1 << (fractionBits - 1)
)

// A window is the run of source pixels that makes one output pixel.
type window struct {
	first   int
	weights []int32
}

// windows widens the filter when shrinking, so that every pixel counts.
func (f Filter) windows(from, to int) []window {
	scale := float64(from) / float64(to)
	stretch := max(scale, 1)
	reach := f.radius() * stretch
	windows := make([]window, to)
	var exact []float64
	for i := range windows {
		center := (float64(i) + 0.5) * scale
		first, end := max(int(center-reach+0.5), 0), min(int(center+reach+0.5), from)
		exact = exact[:0]
		sum := 0.0
		for x := first; x < end; x++ {
			w := f.weight((float64(x) - center + 0.5) / stretch)
			exact, sum = append(exact, w), sum+w
		}
		windows[i] = window{first, make([]int32, len(exact))}
		for j, w := range exact {
			windows[i].weights[j] = int32(math.Round(w / sum * (1 << fractionBits)))
		}
	}
	return windows
}

// Resize scales m as Pillow does, which is how models saw pictures in
// training: across and down, rounding to bytes after each pass. It returns
// m itself if the size is the same.
func (m *RGB) Resize(width, height int, f Filter) *RGB {
	if lost := m.Height - height; lost > 0 && lost > 2*(m.Width-width) {
		m = m.resizeDown(height, f) // Pillow 13 starts with the pass that saves more work.
	}
	return m.resizeAcross(width, f).resizeDown(height, f)
}

func (m *RGB) resizeAcross(width int, f Filter) *RGB {
	if width == m.Width {
		return m
	}
	out, windows := blank(width, m.Height), f.windows(m.Width, width)
	inBands(m.Height, max(width, m.Width), func(from, to int) {
		// Red and green share a word, 32 bits apart, and so one multiplication.
		spread := make([][2]int64, m.Width)
		for y := from; y < to; y++ {
			source := m.row(y)
			for x := range spread {
				pixel := source[3*x : 3*x+3]
				spread[x] = [2]int64{int64(pixel[0]) | int64(pixel[1])<<32, int64(pixel[2])}
			}
			filterRow(out.row(y), spread, windows)
		}
	})
	return out
}

func filterRow(out []byte, spread [][2]int64, windows []window) {
	for x, w := range windows {
		redGreen, blue := int64(half|half<<32), int64(half)
		source := spread[w.first:][:len(w.weights)]
		for i, weight := range w.weights {
			redGreen += source[i][0] * int64(weight)
			blue += source[i][1] * int64(weight)
		}
		pixel := out[3*x : 3*x+3]
		pixel[0], pixel[1] = roundPair(redGreen)
		pixel[2] = clampByte(int32(blue) >> fractionBits)
	}
}

// roundPair parts two sums that share a word. A negative low sum has
// borrowed from the high one.
func roundPair(sums int64) (low, high byte) {
	return clampByte(int32(sums) >> fractionBits), clampByte(int32((sums + 1<<31) >> (32 + fractionBits)))
}

func (m *RGB) resizeDown(height int, f Filter) *RGB {
	if height == m.Height {
		return m
	}
	out, windows := blank(m.Width, height), f.windows(m.Height, height)
	inBands(height, m.Width*len(windows[0].weights), func(from, to int) {
		for y := from; y < to; y++ {
			filterColumns(out.row(y), m.Pix[3*m.Width*windows[y].first:], windows[y].weights)
		}
	})
	return out
}

// filterColumns sums rows as long as out, eight bytes at a time, in four
// words that each hold two sums.
func filterColumns(out, rows []byte, weights []int32) {
	const pair, halves = 0xff | 0xff<<32, half | half<<32
	x := 0
	for ; x+8 <= len(out); x += 8 {
		var a, b, c, d int64 = halves, halves, halves, halves
		at := x
		for _, weight := range weights {
			word, w := int64(binary.LittleEndian.Uint64(rows[at:at+8])), int64(weight)
			a += word & pair * w
			b += word >> 8 & pair * w
			c += word >> 16 & pair * w
			d += word >> 24 & pair * w
			at += len(out)
		}
		o := out[x : x+8]
		o[0], o[4] = roundPair(a)
		o[1], o[5] = roundPair(b)
		o[2], o[6] = roundPair(c)
		o[3], o[7] = roundPair(d)
	}
	for ; x < len(out); x++ {
		sum := int32(half)
		for i, weight := range weights {
			sum += int32(rows[x+i*len(out)]) * weight
		}
		out[x] = clampByte(sum >> fractionBits)
	}
}
