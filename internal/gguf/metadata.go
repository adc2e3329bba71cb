package gguf

import (
	"fmt"
	"math"
	"reflect"
)

// Metadata holds a file's keys. A value is a string, a bool, a sized integer or
// float, or a slice of one of those. Each getter reports false if the key is
// missing or its value is of another kind; Has tells the two apart.
type Metadata map[string]any

// Has reports whether the key is present, whatever its type.
func (m Metadata) Has(key string) bool {
	_, ok := m[key]
	return ok
}

// String returns a string value.
func (m Metadata) String(key string) (string, bool) {
	value, ok := m[key].(string)
	return value, ok
}

// Bool returns a boolean value.
func (m Metadata) Bool(key string) (bool, bool) {
	value, ok := m[key].(bool)
	return value, ok
}

// Int returns an integer of any width: writers disagree about which to use.
func (m Metadata) Int(key string) (int, bool) { return toInt(reflect.ValueOf(m[key])) }

// Float returns a number of any type.
func (m Metadata) Float(key string) (float64, bool) {
	if value := reflect.ValueOf(m[key]); value.CanFloat() {
		return value.Float(), true
	}
	integer, ok := m.Int(key)
	return float64(integer), ok
}

// Strings returns an array of strings, which the caller must not change.
func (m Metadata) Strings(key string) ([]string, bool) {
	values, ok := m[key].([]string)
	return values, ok
}

// Floats returns an array of float32, which the caller must not change.
func (m Metadata) Floats(key string) ([]float32, bool) {
	values, ok := m[key].([]float32)
	return values, ok
}

// Ints returns an array of integers of any width, if they all fit. The caller
// must not change it.
func (m Metadata) Ints(key string) ([]int32, bool) {
	if values, ok := m[key].([]int32); ok {
		return values, true
	}
	array := reflect.ValueOf(m[key])
	if array.Kind() != reflect.Slice {
		return nil, false
	}
	values := make([]int32, array.Len())
	for i := range values {
		value, ok := toInt(array.Index(i))
		if !ok || value != int(int32(value)) {
			return nil, false
		}
		values[i] = int32(value)
	}
	return values, true
}

func toInt(value reflect.Value) (int, bool) {
	switch {
	case value.CanInt():
		return int(value.Int()), true
	case value.CanUint() && value.Uint() <= math.MaxInt:
		return int(value.Uint()), true
	}
	return 0, false
}

// alignment is the boundary on which each tensor's data starts.
func (m Metadata) alignment() (int64, error) {
	if !m.Has(alignmentKey) {
		return defaultAlignment, nil
	}
	// Less than 8 is against the specification, and would misalign floats.
	alignment, _ := m[alignmentKey].(uint32)
	if alignment < 8 || alignment&(alignment-1) != 0 {
		return 0, fmt.Errorf("%s is not a 32-bit power of two of at least 8; the file is damaged", alignmentKey)
	}
	return int64(alignment), nil
}

// kind is the file's code for the type of a metadata value.
type kind uint32

const (
	kindUint8 kind = iota
	kindInt8
	kindUint16
	kindInt16
	kindUint32
	kindInt32
	kindFloat32
	kindBool
	kindString
	kindArray
	kindUint64
	kindInt64
	kindFloat64
)
