// Package picture turns image files, as cameras and programs save them, into
// upright RGB pixels on white, and resizes those as Pillow does.
package picture

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif" // for image.Decode, as are the other decoders
	_ "image/jpeg"
	"image/png"
	"strings"
	"sync/atomic"

	_ "golang.org/x/image/bmp" // for image.Decode
	_ "golang.org/x/image/webp"

	"mkbundle/internal/units"
)

// The limits admit a phone's 64-megapixel photo.
const (
	MaxBytes  = 48 << 20   // of one file
	MaxPixels = 70_000_000 // of one picture
	MaxSide   = 32768      // in pixels
	MaxCount  = 100        // of pictures in one conversation
)

const readable = "JPEG, PNG, WebP, GIF or BMP"

// An Error is a fault of a file: it is broken, too large, or no picture.
type Error struct {
	reason string
}

func (e *Error) Error() string { return e.reason }

func refuse(format string, args ...any) error {
	return &Error{fmt.Sprintf(format, args...)}
}

// A Picture is a file whose header has been checked. It holds no pixels, and
// is safe for concurrent use.
type Picture struct {
	Width, Height int // once upright
	MediaType     string

	file   []byte
	header header
	digest atomic.Pointer[Digest]
}

// Parse checks a file's header against the limits. The Picture keeps file.
func Parse(file []byte) (*Picture, error) {
	if len(file) > MaxBytes {
		return nil, refuse("the image file is larger than the limit of %s", units.Bytes(MaxBytes))
	}
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	name := strings.ToUpper(h.format)
	switch {
	case h.width < 1 || h.height < 1:
		return nil, refuse("the %s image has no pixels", name)
	case max(h.width, h.height) > MaxSide || h.width*h.height > MaxPixels:
		return nil, refuse("the %s image is %d by %d pixels, and the limits are %d megapixels and %d on a side; scale it down",
			name, h.width, h.height, MaxPixels/1_000_000, MaxSide)
	case h.memory() > DecodingMemory:
		return nil, refuse("decoding this %s image of %d by %d pixels would take %s, and the limit is %s; scale it down",
			name, h.width, h.height, units.Bytes(h.memory()), units.Bytes(DecodingMemory))
	}
	p := &Picture{Width: h.width, Height: h.height, MediaType: "image/" + h.format, file: file, header: h}
	if h.orientation.transposed() {
		p.Width, p.Height = h.height, h.width
	}
	return p, nil
}

// FromRGB returns m as a PNG file. It panics if m is empty or over the limits.
func FromRGB(m *RGB) *Picture {
	opaque := image.NewRGBA(image.Rect(0, 0, m.Width, m.Height))
	for i := range m.Width * m.Height {
		copy(opaque.Pix[4*i:], m.Pix[3*i:3*i+3])
		opaque.Pix[4*i+3] = 255
	}
	var file bytes.Buffer
	if err := png.Encode(&file, opaque); err != nil {
		panic(err)
	}
	p, err := Parse(file.Bytes())
	if err != nil {
		panic(err)
	}
	return p
}

// File returns the bytes that were parsed. They must not be changed.
func (p *Picture) File() []byte { return p.file }
