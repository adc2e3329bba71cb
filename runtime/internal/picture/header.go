package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// A header is what a file says of itself before it is decoded.
type header struct {
	format        string // as package image names it
	width, height int    // as stored
	orientation   orientation
	decoderBytes  int    // for each pixel, at most
	still         []byte // the file, or an animation's first frame as a file
}

// memory is the most that decoding holds: the decoder's, the RGB pixels, and
// as much again for resizing them.
func (h header) memory() int64 {
	return int64(h.width) * int64(h.height) * int64(h.decoderBytes+3+3)
}

func readHeader(file []byte) (header, error) {
	h := header{still: firstFrame(file)}
	config, format, err := image.DecodeConfig(bytes.NewReader(h.still))
	if errors.Is(err, image.ErrFormat) {
		return h, unknownFormat(file)
	}
	h.format, h.width, h.height = format, config.Width, config.Height
	if err != nil {
		return h, h.broken(err)
	}
	switch format {
	case "jpeg":
		return h, h.readJPEG(file)
	case "png":
		h.readPNG(file, config.ColorModel)
	case "webp":
		h.decoderBytes = 8 // lossless pixels, before and after a transform
		for name, data := range riffChunks(file[riffHeader:]) {
			if name == "EXIF" {
				h.orientation = exifOrientation(data)
			}
		}
	default:
		h.decoderBytes = 4
	}
	return h, nil
}

func (h header) broken(err error) error {
	return refuse("the %s image cannot be read (%v); it may be cut short or damaged", strings.ToUpper(h.format), err)
}

// unknownFormat names the formats that people have and that cannot be decoded.
func unknownFormat(file []byte) error {
	if len(file) == 0 {
		return refuse("the image file is empty")
	}
	start := string(file[:min(len(file), 256)])
	for _, f := range []struct{ name, pattern string }{
		{"AVIF", `^....ftyp.{0,40}avi[fs]`},
		{"HEIC", `^....ftyp(he[iv].|m[is]f1)`},
		{"TIFF", `^(II\*\x00|MM\x00\*)`},
		{"SVG", `<svg`},
		{"PDF", `^%PDF-`},
	} {
		if regexp.MustCompile("(?s)" + f.pattern).MatchString(start) {
			return refuse("%s images are not supported; convert it to %s", f.name, readable)
		}
	}
	return refuse("the file is not an image in %s format", readable)
}

// maxScans bounds the time of a progressive JPEG, since a scan of a few bytes
// makes the decoder visit every block. Encoders write about ten.
const maxScans = 100

func (h *header) readJPEG(file []byte) error {
	const progressiveFrame, startOfScan, app1 = 0xc2, 0xda, 0xe1
	scans := 0
	for marker, data := range jpegSegments(file) {
		switch {
		case marker == app1 && h.orientation == 0 && bytes.HasPrefix(data, []byte(exifPrefix)):
			h.orientation = exifOrientation(data)
		case marker == startOfScan:
			scans++
		case marker >= 0xc0 && marker <= progressiveFrame && len(data) >= 9:
			h.decoderBytes = max(h.decoderBytes, jpegBytes(data[6:], marker == progressiveFrame))
		}
	}
	if scans > maxScans {
		return refuse("the JPEG image has %d scans, and the limit is %d", scans, maxScans)
	}
	return nil
}

// jpegBytes is the decoder's memory for a pixel, given the frame's components:
// an id, sampling factors and a table for each.
func jpegBytes(components []byte, progressive bool) int {
	samples, most := 0, 1
	for i := 1; i < len(components); i += 3 {
		n := int(components[i]>>4) * int(components[i]&15)
		samples, most = samples+n, max(most, n)
	}
	if progressive {
		samples *= 1 + 4 // every coefficient is kept, as an int32
	}
	n := (samples + most - 1) / most
	if len(components) > 3*3 || components[0] == 'R' {
		n += 4 // CMYK and RGB planes are interleaved in a copy
	}
	return n
}

// jpegSegments yields each marker that has a length, with its data.
func jpegSegments(file []byte) iter.Seq2[byte, []byte] {
	const firstRestart, startOfImage, endOfImage = 0xd0, 0xd8, 0xd9
	return func(yield func(byte, []byte) bool) {
		for rest := file; ; {
			_, rest, _ = bytes.Cut(rest, []byte{0xff})
			if len(rest) < 3 || rest[0] == endOfImage {
				return
			}
			marker := rest[0]
			if marker == 0 || marker == 0xff || marker >= firstRestart && marker <= startOfImage {
				continue
			}
			end := 1 + int(binary.BigEndian.Uint16(rest[1:]))
			if end < 3 || end > len(rest) || !yield(marker, rest[3:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

func (h *header) readPNG(file []byte, model color.Model) {
	const signature, interlaceAt, framing = 8, 28, 12 // a chunk's length, name and checksum
	h.decoderBytes = 4
	if model == color.RGBA64Model || model == color.NRGBA64Model || model == color.Gray16Model {
		h.decoderBytes = 8
	}
	if file[interlaceAt] != 0 {
		h.decoderBytes *= 2 // the passes are decoded apart
	}
	for rest := file[signature:]; len(rest) >= framing; {
		size := int64(binary.BigEndian.Uint32(rest))
		if size > int64(len(rest)-framing) {
			return
		}
		if string(rest[4:8]) == "eXIf" {
			h.orientation = exifOrientation(rest[8 : 8+size])
		}
		rest = rest[framing+size:]
	}
}

const riffHeader = len("RIFF....WEBP")

func riffChunks(chunks []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for rest := chunks; len(rest) >= 8; {
			end := 8 + int64(binary.LittleEndian.Uint32(rest[4:]))
			if end > int64(len(rest)) || !yield(string(rest[:4]), rest[8:end]) {
				return
			}
			rest = rest[min(end+end&1, int64(len(rest))):]
		}
	}
}

// firstFrame returns an animated WebP's first frame as a still, which is all
// that the decoder reads, and any other file as it is.
func firstFrame(file []byte) []byte {
	const frameHeader, alphaFlag = 16, 0x10
	if len(file) < riffHeader || string(file[8:riffHeader]) != "WEBP" {
		return file
	}
	for name, frame := range riffChunks(file[riffHeader:]) {
		if name != "ANMF" || len(frame) < frameHeader {
			continue
		}
		size, chunks := frame[6:12], frame[frameHeader:]
		if bytes.HasPrefix(chunks, []byte("ALPH")) {
			chunks = slices.Concat([]byte("VP8X\x0a\x00\x00\x00"), []byte{alphaFlag, 0, 0, 0}, size, chunks)
		}
		length := binary.LittleEndian.AppendUint32(nil, uint32(4+len(chunks)))
		return slices.Concat([]byte("RIFF"), length, []byte("WEBP"), chunks)
	}
	return file
}
