package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
)

// Layout is a version 3 file whose header and size are settled, so that its
// tensors can be streamed. Equal metadata and tensors give equal bytes.
type Layout struct {
	Header []byte // padded up to the first tensor
	Size   int64  // of the whole file

	tensors   []Tensor
	alignment int64
}

// NewLayout places the tensors in order. It ignores their Data.
func NewLayout(metadata Metadata, tensors []Tensor) (*Layout, error) {
	alignment, err := metadata.alignment()
	if err != nil {
		return nil, err
	}
	order := binary.LittleEndian
	header := order.AppendUint32([]byte(magic), 3)
	header = order.AppendUint64(header, uint64(len(tensors)))
	header = order.AppendUint64(header, uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if header, err = appendValue(appendString(header, key), metadata[key]); err != nil {
			return nil, fmt.Errorf("metadata key %s: %w", printable(key), err)
		}
	}
	var offset int64
	for _, tensor := range tensors {
		if err := tensor.check(); err != nil {
			return nil, err
		}
		header = order.AppendUint32(appendString(header, tensor.Name), uint32(len(tensor.Shape)))
		for _, length := range tensor.Shape {
			header = order.AppendUint64(header, uint64(length))
		}
		header = order.AppendUint64(order.AppendUint32(header, uint32(tensor.Type)), uint64(offset))
		offset = alignUp(offset+int64(tensor.Bytes()), alignment)
	}
	header = append(header, padding(int64(len(header)), alignment)...)
	return &Layout{Header: header, Size: int64(len(header)) + offset, tensors: tensors, alignment: alignment}, nil
}

// Write writes the file. It calls fill for each tensor in turn, which must
// write exactly that tensor's bytes.
func (l *Layout) Write(w io.Writer, fill func(w io.Writer, index int) error) error {
	if _, err := w.Write(l.Header); err != nil {
		return err
	}
	for i, tensor := range l.tensors {
		counter := &countingWriter{Writer: w}
		if err := fill(counter, i); err != nil {
			return err
		}
		if counter.written != int64(tensor.Bytes()) {
			return fmt.Errorf("tensor %s has %d bytes of data, but its shape needs %d", printable(tensor.Name), counter.written, tensor.Bytes())
		}
		if _, err := w.Write(padding(counter.written, l.alignment)); err != nil {
			return err
		}
	}
	return nil
}

// Encode returns the bytes of a file that is wholly in memory.
func (f *File) Encode() ([]byte, error) {
	layout, err := NewLayout(f.Metadata, f.Tensors)
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	err = layout.Write(&buffer, func(w io.Writer, index int) error {
		_, err := w.Write(f.Tensors[index].Data)
		return err
	})
	return buffer.Bytes(), err
}

var kinds = map[reflect.Kind]kind{
	reflect.Uint8: kindUint8, reflect.Int8: kindInt8,
	reflect.Uint16: kindUint16, reflect.Int16: kindInt16,
	reflect.Uint32: kindUint32, reflect.Int32: kindInt32,
	reflect.Uint64: kindUint64, reflect.Int64: kindInt64,
	reflect.Float32: kindFloat32, reflect.Float64: kindFloat64,
	reflect.Bool: kindBool, reflect.String: kindString,
}

func appendValue(header []byte, value any) ([]byte, error) {
	order := binary.LittleEndian
	reflected := reflect.ValueOf(value)
	if reflected.Kind() == reflect.Slice {
		if element, ok := kinds[reflected.Type().Elem().Kind()]; ok {
			header = order.AppendUint32(order.AppendUint32(header, uint32(kindArray)), uint32(element))
			return appendContent(order.AppendUint64(header, uint64(reflected.Len())), value)
		}
	}
	if scalar, ok := kinds[reflected.Kind()]; ok {
		return appendContent(order.AppendUint32(header, uint32(scalar)), value)
	}
	return nil, fmt.Errorf("GGUF cannot store a value of type %T", value)
}

func appendContent(header []byte, value any) ([]byte, error) {
	switch value := value.(type) {
	case string:
		return appendString(header, value), nil
	case []string:
		for _, text := range value {
			header = appendString(header, text)
		}
		return header, nil
	}
	return binary.Append(header, binary.LittleEndian, value)
}

func appendString(header []byte, text string) []byte {
	return append(binary.LittleEndian.AppendUint64(header, uint64(len(text))), text...)
}

func padding(size, alignment int64) []byte { return make([]byte, alignUp(size, alignment)-size) }

type countingWriter struct {
	io.Writer
	written int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	w.written += int64(n)
	return n, err
}
