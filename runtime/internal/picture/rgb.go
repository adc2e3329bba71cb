package picture

import (
	"bytes"
	"runtime"
	"sync"
)

// RGB holds rows of red, green and blue bytes, without padding.
type RGB struct {
	Width, Height int
	Pix           []byte
}

// NewRGB returns pixels of one color.
func NewRGB(width, height int, fill [3]byte) *RGB {
	return &RGB{width, height, bytes.Repeat(fill[:], width*height)}
}

func blank(width, height int) *RGB {
	return &RGB{width, height, make([]byte, 3*width*height)}
}

func (m *RGB) row(y int) []byte { return m.Pix[3*m.Width*y : 3*m.Width*(y+1)] }

// Crop copies a rectangle, which must lie within m.
func (m *RGB) Crop(x, y, width, height int) *RGB {
	out := blank(width, height)
	for i := range height {
		copy(out.row(i), m.row(y + i)[3*x:])
	}
	return out
}

// Paste copies src into m at (x, y), where it must fit.
func (m *RGB) Paste(src *RGB, x, y int) {
	for i := range src.Height {
		copy(m.row(y + i)[3*x:], src.row(i))
	}
}

// inBands divides rows among the CPUs, if there is enough work in them.
func inBands(rows, workPerRow int, do func(from, to int)) {
	const leastWork = 1 << 18
	bands := max(1, min(runtime.GOMAXPROCS(0), rows*workPerRow/leastWork))
	var wg sync.WaitGroup
	for i := 1; i < bands; i++ {
		wg.Go(func() { do(rows*i/bands, rows*(i+1)/bands) })
	}
	do(0, rows/bands)
	wg.Wait()
}
