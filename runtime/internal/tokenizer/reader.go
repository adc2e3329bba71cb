package tokenizer

import (
	"fmt"
	"math"

	"mkbundle/internal/gguf"
)

// A reader keeps the first fault that it finds in the metadata.
type reader struct {
	metadata gguf.Metadata
	err      error
}

func (r *reader) fail(format string, arguments ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, arguments...)
	}
}

// read returns the value of a key that must be there.
func read[T any](r *reader, key, want string, get func(string) (T, bool)) T {
	value, ok := get(key)
	if !r.metadata.Has(key) {
		r.fail("%s is missing; %s", key, damaged)
	} else if !ok {
		r.fail("%s is not %s; %s", key, want, damaged)
	}
	return value
}

func (r *reader) strings(key string) []string {
	list := read(r, key, "a list of strings", r.metadata.Strings)
	total := 0
	for i, entry := range list {
		total += len(entry)
		if len(entry) > maxTokenBytes {
			r.fail("%s: entry %d has %d bytes, and the limit is %d; %s", key, i, len(entry), maxTokenBytes, damaged)
			return nil
		}
	}
	if len(list) > maxEntries || total > maxListBytes {
		r.fail("%s has %d entries in %d bytes, and the limits are %d and %d; %s", key, len(list), total, maxEntries, maxListBytes, damaged)
		return nil
	}
	return list
}

// bytes reads an optional list of bytes, which early converters wrote as signed ones.
func (r *reader) bytes(key string) []byte {
	switch list := r.metadata[key].(type) {
	case nil:
	case []uint8:
		return list
	case []int8:
		data := make([]byte, len(list))
		for i, b := range list {
			data[i] = byte(b)
		}
		return data
	default:
		r.fail("%s is not a list of bytes; %s", key, damaged)
	}
	return nil
}

func (r *reader) kinds(size int) []kind {
	kinds := make([]kind, size)
	if !r.metadata.Has(keyTypes) {
		for id := range kinds {
			kinds[id] = kindNormal
		}
		return kinds
	}
	types := read(r, keyTypes, "a list of integers", r.metadata.Ints)
	if !r.covers(keyTypes, len(types), size) {
		return nil
	}
	for id := range kinds {
		if types[id] < 0 || types[id] > int32(kindByte) {
			r.fail("%s: token %d has the unknown type %d; %s", keyTypes, id, types[id], damaged)
		}
		kinds[id] = kind(types[id])
	}
	return kinds
}

func (r *reader) scores(size int) []float32 {
	var scores []float32
	if whole, ok := r.metadata.Ints(keyScores); ok {
		for _, score := range whole {
			scores = append(scores, float32(score))
		}
	} else {
		scores = read(r, keyScores, "a list of numbers", r.metadata.Floats)
	}
	if !r.covers(keyScores, len(scores), size) {
		return nil
	}
	for id, score := range scores[:size] {
		if math.IsNaN(float64(score)) {
			r.fail("%s: the score of token %d is not a number; %s", keyScores, id, damaged)
		}
	}
	return scores[:size]
}

func (r *reader) covers(key string, entries, size int) bool {
	if entries < size {
		r.fail("%s has %d entries for %d tokens; %s", key, entries, size, damaged)
	}
	return entries >= size
}

func (r *reader) id(name string, fallback int32, size int) int32 {
	key := "tokenizer.ggml." + name + "_token_id"
	if !r.metadata.Has(key) {
		if int(fallback) >= size {
			return none
		}
		return fallback
	}
	id := read(r, key, "an integer", r.metadata.Int)
	if id == -1 || id == math.MaxUint32 { // how some converters write "no such token"
		return none
	}
	if id < 0 || id >= size {
		r.fail("%s is %d, but there are %d tokens; %s", key, id, size, damaged)
	}
	return int32(id)
}

func (r *reader) flag(name string, fallback bool) bool {
	key := "tokenizer.ggml." + name
	if !r.metadata.Has(key) {
		return fallback
	}
	return read(r, key, "true or false", r.metadata.Bool)
}
