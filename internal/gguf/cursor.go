package gguf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"mkbundle/internal/units"
)

// ErrPartialHeader means that ParseHeader needs more of the file.
var ErrPartialHeader = errors.New("the header goes on past the bytes read")

// MaxHeaderBytes bounds the memory that parsing takes. The largest real
// vocabularies need a tenth of it.
const MaxHeaderBytes = 256 << 20

// cursor reads a header. After the first error it returns zeros, so callers
// check err once per entry.
type cursor struct {
	data   []byte // the start of the file
	size   int64  // of the whole file
	offset int
	err    error
}

func (c *cursor) fail(format string, arguments ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, arguments...)
	}
}

// holds reports whether count items of at least width bytes can follow.
func (c *cursor) holds(count uint64, width int) bool {
	fits := func(limit int64) bool { return count <= uint64(limit-int64(c.offset))/uint64(width) }
	switch {
	case c.err != nil:
	case !fits(c.size):
		c.fail("the header runs past the end of the file (%s); the download is incomplete or the file is damaged", units.Bytes(c.size))
	case !fits(MaxHeaderBytes):
		c.fail("the header is larger than the limit of %s; the file is damaged", units.Bytes(MaxHeaderBytes))
	case !fits(int64(len(c.data))):
		c.err = ErrPartialHeader
	}
	return c.err == nil
}

func (c *cursor) take(count uint64, width int) []byte {
	if !c.holds(count, width) {
		return nil
	}
	start := c.offset
	c.offset += int(count) * width
	return c.data[start:c.offset]
}

func (c *cursor) uint32() uint32 { return number[uint32](c) }
func (c *cursor) uint64() uint64 { return number[uint64](c) }

// string points into the file. Vocabularies make it the hot path.
func (c *cursor) string() string {
	if rest := c.data[c.offset:]; len(rest) >= 8 {
		if length := binary.LittleEndian.Uint64(rest); length <= uint64(len(rest)-8) {
			c.offset += 8 + int(length)
			return unsafe.String(unsafe.SliceData(rest[8:]), length)
		}
	}
	c.take(c.uint64(), 1) // Says what is wrong.
	return ""
}

type numeric interface {
	uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64
}

func number[T numeric](c *cursor) T {
	if values := numbers[T](c, 1); len(values) == 1 {
		return values[0]
	}
	return 0
}

// numbers copies an array, since the file does not align it. Like the tensors'
// kernels it takes the machine to be little-endian.
func numbers[T numeric](c *cursor, count uint64) []T {
	source := c.take(count, int(unsafe.Sizeof(T(0))))
	if c.err != nil {
		return nil
	}
	values := make([]T, count)
	copy(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(source)), source)
	return values
}

// value reads a metadata value with its type.
func (c *cursor) value() any {
	element, count := kind(c.uint32()), uint64(1)
	isArray := element == kindArray
	if isArray {
		element, count = kind(c.uint32()), c.uint64()
	}
	switch element {
	case kindUint8:
		return oneOrAll(numbers[uint8](c, count), isArray)
	case kindInt8:
		return oneOrAll(numbers[int8](c, count), isArray)
	case kindUint16:
		return oneOrAll(numbers[uint16](c, count), isArray)
	case kindInt16:
		return oneOrAll(numbers[int16](c, count), isArray)
	case kindUint32:
		return oneOrAll(numbers[uint32](c, count), isArray)
	case kindInt32:
		return oneOrAll(numbers[int32](c, count), isArray)
	case kindUint64:
		return oneOrAll(numbers[uint64](c, count), isArray)
	case kindInt64:
		return oneOrAll(numbers[int64](c, count), isArray)
	case kindFloat32:
		return oneOrAll(numbers[float32](c, count), isArray)
	case kindFloat64:
		return oneOrAll(numbers[float64](c, count), isArray)
	case kindBool:
		return oneOrAll(c.bools(count), isArray)
	case kindString:
		return oneOrAll(c.strings(count), isArray)
	case kindArray:
		c.fail("arrays of arrays are not supported")
	default:
		c.fail("the value has the unknown type %d; the file is damaged", element)
	}
	return nil
}

func oneOrAll[T any](values []T, isArray bool) any {
	if isArray || len(values) == 0 {
		return values
	}
	return values[0]
}

func (c *cursor) bools(count uint64) []bool {
	source := c.take(count, 1)
	values := make([]bool, len(source))
	for i, value := range source {
		values[i] = value != 0
	}
	return values
}

func (c *cursor) strings(count uint64) []string {
	if !c.holds(count, 8) {
		return nil
	}
	values := make([]string, count)
	for i := 0; i < len(values) && c.err == nil; i++ {
		values[i] = c.string()
	}
	return values
}
