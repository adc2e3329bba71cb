package gguf

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"mkbundle/internal/quant"
)

func randomText(random *rand.Rand, length int) []byte {
	text := make([]byte, length)
	for i := range text {
		text[i] = byte(random.Uint32())
	}
	return text
}

func randomFile(random *rand.Rand) *File {
	file := &File{Metadata: Metadata{alignmentKey: uint32(8) << random.IntN(6)}}
	for i := range random.IntN(8) {
		n, text := random.Uint64(), string(randomText(random, random.IntN(20)))
		values := []any{
			uint8(n), int8(n), uint16(n), int16(n), uint32(n), int32(n), n, int64(n), random.Float32(), random.Float64(), n%2 == 0, text,
			[]string{text, ""}, []int32{int32(n), -1}, []float32{random.Float32()}, []bool{true, n%2 == 0}, []uint64{n},
		}
		file.Metadata[fmt.Sprint(i, text)] = values[random.IntN(len(values))]
	}
	for i := range random.IntN(5) {
		kind := quant.Types()[random.IntN(len(quant.Types()))]
		tensor := Tensor{Name: fmt.Sprint("t", i), Type: kind, Shape: []int{kind.BlockValues() * (1 + random.IntN(2))}}
		for range random.IntN(maxDimensions) {
			tensor.Shape = append(tensor.Shape, random.IntN(3))
		}
		tensor.Data = randomText(random, tensor.Bytes())
		file.Tensors = append(file.Tensors, tensor)
	}
	return file
}

func TestRandomFilesComeBackAsWritten(t *testing.T) {
	for seed := range uint64(500) {
		want := randomFile(rand.New(rand.NewPCG(seed, 0)))
		data, err := want.Encode()
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		got, err := Parse(data)
		if err != nil || !reflect.DeepEqual(got.Metadata, want.Metadata) || len(got.Tensors) != len(want.Tensors) {
			t.Fatalf("seed %d: got %v, %v; want %v", seed, got, err, want)
		}
		for i, tensor := range want.Tensors {
			if !reflect.DeepEqual(got.Tensors[i], tensor) || !bytes.HasPrefix(data[got.Offset(i):], tensor.Data) {
				t.Errorf("seed %d: got %v at %d, want %v", seed, got.Tensors[i], got.Offset(i), tensor)
			}
		}
	}
}

func TestRandomDamageIsRefusedOrHarmless(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 1))
		data, err := randomFile(random).Encode()
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for range 1 + random.IntN(3) {
			data[random.IntN(min(len(data), 400))] ^= 1 << random.IntN(8)
		}
		checkParse(t, data)
	}
}
