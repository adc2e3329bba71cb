package picture

import (
	"bytes"
	"context"
	"image"
	"io"
	"runtime"

	"golang.org/x/sync/semaphore"
)

// DecodingMemory bounds what all of a process's decoding holds at once.
const DecodingMemory = 1 << 30

var decoding = semaphore.NewWeighted(DecodingMemory)

// Decode waits for its share of DecodingMemory and lends the pixels to use,
// which should keep only what it has scaled down, and must not call Decode.
func (p *Picture) Decode(ctx context.Context, use func(*RGB) error) error {
	memory := p.header.memory()
	if err := decoding.Acquire(ctx, memory); err != nil {
		return err
	}
	defer decoding.Release(memory)
	if memory > DecodingMemory/8 {
		defer runtime.GC() // or the next decoding would come on top of this one's garbage
	}
	stored, _, err := image.Decode(cancellable{ctx, bytes.NewReader(p.header.still)})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return p.header.broken(err)
	}
	pixels := p.upright(stored)
	if p.digest.Load() == nil {
		p.remember(pixels.digest())
	}
	return use(pixels)
}

// A cancellable stops a decoder, which takes no context, at its next read.
type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(b []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(b)
}

func (p *Picture) upright(stored image.Image) *RGB {
	// A GIF's first frame may cover only part of its canvas.
	out := NewRGB(p.Width, p.Height, [3]byte{255, 255, 255})
	bounds := stored.Bounds().Intersect(image.Rect(0, 0, p.header.width, p.header.height))
	origin, across, down := p.header.orientation.steps(p.Width, p.Height)
	inBands(bounds.Dy(), bounds.Dx(), func(from, to int) {
		read := rowReader(stored, p.header.format)
		row := make([]byte, 3*stored.Bounds().Dx())
		for y := bounds.Min.Y + from; y < bounds.Min.Y+to; y++ {
			read(row, y)
			at := origin + bounds.Min.X*across + y*down
			if across == 1 {
				copy(out.Pix[3*at:], row[:3*bounds.Dx()])
				continue
			}
			for x := range bounds.Dx() {
				*(*[3]byte)(out.Pix[3*(at+x*across):]) = [3]byte(row[3*x:])
			}
		}
	})
	return out
}
