package picture

import (
	"image"
	"image/color"
)

// rowReader returns a function that writes row y of m as RGB on white. It is
// for one goroutine.
func rowReader(m image.Image, format string) func(row []byte, y int) {
	left, width := m.Bounds().Min.X, m.Bounds().Dx()
	switch m := m.(type) {
	case *image.YCbCr:
		return ycbcrReader(m, format)
	case *image.NYCbCrA:
		read := ycbcrReader(&m.YCbCr, format)
		return func(row []byte, y int) {
			read(row, y)
			for x, alpha := range m.A[m.AOffset(left, y):][:width] {
				onWhite(row[3*x:], row[3*x:], alpha)
			}
		}
	case *image.NRGBA:
		return func(row []byte, y int) { readRGBA(row, m.Pix[m.PixOffset(left, y):]) }
	case *image.RGBA: // the decoders give this type only to opaque pictures
		return func(row []byte, y int) { readRGBA(row, m.Pix[m.PixOffset(left, y):]) }
	case *image.Paletted:
		var palette [256][3]byte
		for i, c := range m.Palette {
			r, g, b, a := c.RGBA()
			palette[i] = premultipliedOnWhite(r, g, b, a)
		}
		return func(row []byte, y int) {
			for x, index := range m.Pix[m.PixOffset(left, y):][:width] {
				*(*[3]byte)(row[3*x:]) = palette[index]
			}
		}
	}
	rest := m.(image.RGBA64Image) // gray, CMYK and 16 bits
	return func(row []byte, y int) {
		for x := range width {
			*(*[3]byte)(row[3*x:]) = premultipliedOnWhite(rest.RGBA64At(left+x, y).RGBA())
		}
	}
}

func readRGBA(row, rgba []byte) {
	for x := range len(row) / 3 {
		pixel := rgba[4*x : 4*x+4]
		*(*[3]byte)(row[3*x:]) = [3]byte(pixel)
		if pixel[3] != 255 {
			onWhite(row[3*x:], pixel, pixel[3])
		}
	}
}

func onWhite(out, rgb []byte, alpha byte) {
	for c := range 3 {
		out[c] = 255 - byte((uint32(255-rgb[c])*uint32(alpha)+127)/255)
	}
}

func premultipliedOnWhite(r, g, b, a uint32) [3]byte {
	white := 0xffff - a
	return [3]byte{byte((r + white) >> 8), byte((g + white) >> 8), byte((b + white) >> 8)}
}

// ycbcrReader interpolates chroma of half the size between its samples, as
// libjpeg and libwebp do. Package image repeats them, which fringes edges.
func ycbcrReader(m *image.YCbCr, format string) func(row []byte, y int) {
	width, height := m.Rect.Dx(), m.Rect.Dy()
	ratio := m.SubsampleRatio
	halfWide := ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio422
	halfHigh := ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio440
	stored := m.COffset(width-1, 0) + 1
	blended := make([]uint16, stored)
	cb, cr := make([]byte, width), make([]byte, width)

	upsample := func(out, plane []byte, y int) {
		other := y
		if halfHigh {
			other = min(max(y-1+2*(y&1), 0), height-1)
		}
		near, far := plane[m.COffset(0, y):][:stored], plane[m.COffset(0, other):][:stored]
		for i := range blended {
			blended[i] = 3*uint16(near[i]) + uint16(far[i])
		}
		if !halfWide {
			for x := range out {
				out[x] = byte((blended[m.COffset(x, 0)] + 2) >> 2)
			}
			return
		}
		for x := range out {
			beside := min(max(x>>1-1+2*(x&1), 0), stored-1)
			out[x] = byte((3*blended[x>>1] + blended[beside] + 8) >> 4)
		}
	}
	return func(row []byte, y int) {
		upsample(cb, m.Cb, y)
		upsample(cr, m.Cr, y)
		for x, luma := range m.Y[m.YOffset(0, y):][:width] {
			pixel := row[3*x : 3*x+3]
			if format == "webp" {
				pixel[0], pixel[1], pixel[2] = studioToRGB(luma, cb[x], cr[x])
			} else {
				pixel[0], pixel[1], pixel[2] = color.YCbCrToRGB(luma, cb[x], cr[x])
			}
		}
	}
}

// studioToRGB converts BT.601 with luma from 16 to 235, which lossy WebP
// holds. Package image assumes JPEG's full range. Factors have 16 bits of fraction.
func studioToRGB(y, cb, cr byte) (r, g, b byte) {
	luma := 76309*(int32(y)-16) + 1<<15
	blue, red := int32(cb)-128, int32(cr)-128
	return clampByte((luma + 104597*red) >> 16),
		clampByte((luma - 25675*blue - 53279*red) >> 16),
		clampByte((luma + 132201*blue) >> 16)
}

func clampByte(v int32) byte { return byte(min(max(v, 0), 255)) }
