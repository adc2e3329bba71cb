package picture

import (
	"bytes"
	"encoding/binary"
)

// An orientation is EXIF's, from 1 to 8, or 0 if a file has none.
type orientation int

const exifPrefix = "Exif\x00\x00"

// exifOrientation finds the tag in EXIF's first directory. Damaged metadata
// counts as none, as it does in viewers.
func exifOrientation(exif []byte) orientation {
	const orientationTag, entrySize = 0x0112, 12
	tiff := bytes.TrimPrefix(exif, []byte(exifPrefix))
	if len(tiff) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := int64(order.Uint32(tiff[4:]))
	if directory+2 > int64(len(tiff)) {
		return 0
	}
	entries := tiff[directory+2:]
	for i := range min(int(order.Uint16(tiff[directory:])), len(entries)/entrySize) {
		entry := entries[i*entrySize:]
		if value := order.Uint16(entry[8:]); order.Uint16(entry) == orientationTag && value <= 8 {
			return orientation(value)
		}
	}
	return 0
}

// transposed reports whether stored rows are columns of the upright picture.
func (o orientation) transposed() bool { return o >= 5 }

// steps places the stored pixel (x, y) at origin + x*across + y*down of an
// upright picture of the given size.
func (o orientation) steps(width, height int) (origin, across, down int) {
	right, below := 1, width
	if o == 2 || o == 3 || o == 6 || o == 7 {
		origin, right = origin+width-1, -right
	}
	if o == 3 || o == 4 || o == 7 || o == 8 {
		origin, below = origin+(height-1)*width, -below
	}
	if o.transposed() {
		return origin, below, right
	}
	return origin, right, below
}
