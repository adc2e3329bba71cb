package gguf

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"mkbundle/internal/quant"
)

// reference returns the file that testdata/generate.py made with the gguf package.
func reference(t testing.TB) []byte {
	t.Helper()
	text, err := os.ReadFile("testdata/reference.hex")
	if err != nil {
		t.Fatal(err)
	}
	data, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func mustParse(t testing.TB, data []byte) *File {
	t.Helper()
	file, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestParseReference(t *testing.T) {
	want := Metadata{
		"general.architecture": "llama", "is.bool": true, "is.bools": []bool{true, false},
		"is.f32": float32(0.5), "is.f64": 0.1, "is.floats": []float32{1.5, -2},
		"is.i8": int8(-8), "is.i16": int16(-16), "is.i32": int32(-32), "is.i64": int64(-64), "is.ints": []int32{1, -2, 3},
		"is.u8": uint8(8), "is.u16": uint16(16), "is.u32": uint32(32), "is.u64": uint64(1 << 63), "is.strings": []string{"a", "", "né"},
	}
	for _, version := range []byte{2, 3} {
		data := reference(t)
		data[4] = version
		file := mustParse(t, data)
		if !reflect.DeepEqual(file.Metadata, want) {
			t.Errorf("metadata is %v", file.Metadata)
		}
		matrix, _ := file.Tensor("matrix")
		if matrix.Type != quant.Q8_0 || !slices.Equal(matrix.Shape, []int{32, 2}) || len(matrix.Data) != 68 || matrix.Data[67] != 67 {
			t.Errorf("matrix is %+v", matrix)
		}
		if &matrix.Data[0] != &data[len(data)-96] {
			t.Error("the weights were copied")
		}
	}
}

func TestEncodeMatchesReference(t *testing.T) {
	want := reference(t)
	if got, err := mustParse(t, want).Encode(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("error %v\n got %x\nwant %x", err, got, want)
	}
}

func TestGetters(t *testing.T) {
	m := mustParse(t, reference(t)).Metadata
	m["wide"], m["huge"] = []uint64{7}, []int64{1 << 40}
	pair := func(value any, ok bool) any {
		if !ok {
			return nil
		}
		return value
	}
	for i, c := range [][2]any{
		{pair(m.Int("is.i8")), -8}, {pair(m.Int("is.u32")), 32}, {pair(m.Int("is.u64")), nil}, {pair(m.Int("is.f32")), nil}, {pair(m.Int("absent")), nil},
		{pair(m.Float("is.f32")), 0.5}, {pair(m.Float("is.u8")), 8.0}, {pair(m.Float("is.bool")), nil},
		{pair(m.Ints("wide")), []int32{7}}, {pair(m.Ints("huge")), nil}, {pair(m.Ints("is.floats")), nil}, {pair(m.Ints("absent")), nil},
		{pair(m.Bool("is.bool")), true}, {pair(m.String("is.u8")), nil},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("case %d gives %v, want %v", i, c[0], c[1])
		}
	}
}

// build joins the fields of a file: integers as they are, strings with their length.
func build(tensors, keys uint64, fields ...any) []byte {
	data := []byte(magic)
	for _, field := range append([]any{uint32(3), tensors, keys}, fields...) {
		data, _ = appendContent(data, field)
	}
	return append(data, make([]byte, 256)...)
}

func vector(name string, length uint64, t quant.Type, offset uint64) []any {
	return []any{name, uint32(1), length, t, offset}
}

func TestParseRefuses(t *testing.T) {
	const huge = uint64(1) << 62
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"is empty", nil},
		{"an HTML page", []byte("\ufeff\n <!DOCTYPE html><html>")},
		{"git lfs pull", []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")},
		{"server's error message", []byte("Entry not found")},
		{`starts with "hello\x1b"`, []byte("hello\x1b")},
		{"big-endian", []byte("GGUF\x00\x00\x00\x03")},
		{"version 1 is obsolete", []byte("GGUF\x01\x00\x00\x00")},
		{"version 4 is not supported", []byte("GGUF\x04\x00\x00\x00")},
		{"tensors, over the limit", build(huge, 0)},
		{"keys, over the limit", build(0, huge)},
		{"past the end", build(60000, 0)},
		{"past the end", build(0, 1, ^uint64(0))},
		{"key k: the header runs past", build(0, 1, "k", kindString, huge)},
		{"key k: the header runs past", build(0, 1, "k", kindArray, kindString, huge)},
		{"key k: the header runs past", build(0, 1, "k", kindArray, kindUint64, huge)},
		{"arrays of arrays", build(0, 1, "k", kindArray, kindArray, uint64(1))},
		{`key "a\n": the value has the unknown type 13`, build(0, 1, "a\n", uint32(13))},
		{"key k appears twice", build(0, 2, "k", kindBool, true, "k", kindBool, true)},
		{"general.alignment", build(0, 1, alignmentKey, kindUint32, uint32(0))},
		{"general.alignment", build(0, 1, alignmentKey, kindUint32, uint32(48))},
		{"general.alignment", build(0, 1, alignmentKey, kindString, "32")},
		{"t has 5 dimensions", build(1, 0, "t", uint32(5))},
		{"impossible shape", build(1, 0, "t", uint32(2), uint64(1<<32), uint64(1<<32), quant.F32, uint64(0))},
		{"impossible shape", build(1, 0, vector("t", 1<<63, quant.F32, 0)...)},
		{"unknown weight type 99", build(1, 0, vector("t", 1, 99, 0)...)},
		{"Q4_K needs a multiple of 256", build(1, 0, vector("t", 32, quant.Q4_K, 0)...)},
		{"not aligned", build(1, 0, vector("t", 1, quant.F32, 4)...)},
		{"far past the end", build(1, 0, vector("t", 8, quant.F32, ^uint64(31))...)},
		{"t ends 1.0 GiB past the end", build(1, 0, vector("t", 1, quant.F32, 1<<30)...)},
		{"t appears twice", build(2, 0, append(vector("t", 1, quant.F32, 0), vector("t", 1, quant.F32, 32)...)...)},
		{"a and b overlap", build(2, 0, append(vector("a", 9, quant.F32, 0), vector("b", 1, quant.F32, 32)...)...)},
	} {
		if _, err := Parse(c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestEveryTruncation(t *testing.T) {
	data := reference(t)
	const padding = 96 - 68
	for length := 1; length < len(data)-padding; length++ {
		if _, err := Parse(data[:length]); err == nil || !strings.Contains(err.Error(), "the download is incomplete") {
			t.Fatalf("%d bytes: %v", length, err)
		}
		file, err := ParseHeader(data[:length], int64(len(data)))
		if err != nil && !errors.Is(err, ErrPartialHeader) || err == nil && file.Tensors[1].Data != nil {
			t.Fatalf("the first %d bytes: %v", length, err)
		}
	}
}

func TestHeaderLimitHoldsInAHugeFile(t *testing.T) {
	_, err := ParseHeader(build(0, 1, "k", kindArray, kindString, uint64(1<<32)), 1<<40)
	if err == nil || !strings.Contains(err.Error(), "limit of 256.0 MiB") {
		t.Error(err)
	}
}

func TestOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.gguf")
	if err := os.WriteFile(path, reference(t)[:100], 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path); err == nil || !strings.HasPrefix(err.Error(), path+": ") {
		t.Errorf("the error does not name the file: %v", err)
	}
}

func TestWriterKeepsAlignmentAndChecksSizes(t *testing.T) {
	file := mustParse(t, reference(t))
	file.Metadata[alignmentKey] = uint32(256)
	data, err := file.Encode()
	if err != nil || len(data)%256 != 0 || !reflect.DeepEqual(mustParse(t, data).Tensors, file.Tensors) {
		t.Errorf("%d bytes, error %v", len(data), err)
	}
	layout, _ := NewLayout(file.Metadata, file.Tensors)
	if layout.Size != int64(len(data)) || layout.Write(io.Discard, func(io.Writer, int) error { return nil }) == nil {
		t.Errorf("size %d, or missing data was accepted", layout.Size)
	}
	if _, err := NewLayout(Metadata{"unsized": 1}, nil); err == nil {
		t.Error("an int was accepted")
	}
}

func largeVocabulary(t testing.TB) []byte {
	tokens := make([]string, 260_000)
	for i := range tokens {
		tokens[i] = strconv.Itoa(i)
	}
	data, err := (&File{Metadata: Metadata{"tokens": tokens, "merges": tokens, "types": make([]int32, len(tokens))}}).Encode()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestStringsAreNotCopied(t *testing.T) {
	data := largeVocabulary(t)
	if allocations := testing.AllocsPerRun(1, func() { mustParse(t, data) }); allocations > 50 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkParseLargeVocabulary(b *testing.B) {
	data := largeVocabulary(b)
	for b.Loop() {
		mustParse(b, data)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(reference(f))
	f.Add(build(1, 1, append([]any{alignmentKey, kindUint32, uint32(8)}, vector("t", 32, quant.Q4_0, 0)...)...))
	f.Add(binary.LittleEndian.AppendUint32([]byte(magic), 2))
	f.Fuzz(checkParse)
}

// checkParse holds for any bytes.
func checkParse(t *testing.T, data []byte) {
	file, err := Parse(data)
	if err != nil {
		if strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("unprintable error %q", err)
		}
		return
	}
	for _, tensor := range file.Tensors {
		if len(tensor.Data) != tensor.Bytes() {
			t.Errorf("%q has %d bytes of %d", tensor.Name, len(tensor.Data), tensor.Bytes())
		}
	}
}
