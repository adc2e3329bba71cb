package safetensors

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
)

// randomHeader returns tensors that fill the data, with offsets from its start.
func randomHeader(t *testing.T, random *rand.Rand) (header []byte, tensors []Tensor, dataBytes int64) {
	entries := map[string]any{}
	for _, number := range random.Perm(1 + random.IntN(6)) {
		kind := random.IntN(4)
		tensor := Tensor{fmt.Sprint("層.", number), []string{"F32", "F16", "BF16", "I64"}[kind], []int{}, dataBytes, []int64{4, 2, 2, 8}[kind]}
		for range random.IntN(4) {
			length := 1 + random.IntN(3000)
			tensor.Shape, tensor.Size = append(tensor.Shape, length), tensor.Size*int64(length)
		}
		entries[tensor.Name] = map[string]any{"dtype": tensor.DType, "shape": tensor.Shape, "data_offsets": []int64{dataBytes, dataBytes + tensor.Size}}
		tensors, dataBytes = append(tensors, tensor), dataBytes+tensor.Size
	}
	header, err := json.Marshal(entries)
	if err != nil {
		t.Fatal(err)
	}
	return header, tensors, dataBytes
}

func TestRandomHeaders(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		header, want, dataBytes := randomHeader(t, random)
		start := int64(8 + len(header))
		for i := range want {
			want[i].Offset += start
		}
		head := file(string(header))[:start]
		if got, err := Parse(head, start+dataBytes); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("seed %d: got %v, %v; want %v", seed, got, err, want)
		}
		if _, err := Parse(head, start+dataBytes-1); err == nil {
			t.Errorf("seed %d: a file without its last byte is accepted", seed)
		}
		head[random.IntN(len(head))] = "0123456789-e,\"\x00"[random.IntN(15)]
		checkParse(t, head, start+dataBytes)
	}
}
