package convert

import (
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// must takes a call's results, and then the test that they fail.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func rewrite(t testing.TB, base *gguf.File, mix *quant.Type, adapters ...*Adapter) (*gguf.File, error) {
	t.Helper()
	data := must(base.Encode())(t)
	plan, err := NewRewrite(Base{Label: "base.gguf", Head: data, Size: int64(len(data)), Write: func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}, mix, adapters)
	if err != nil {
		return nil, err
	}
	return carryOut(t, plan)
}

// TestMatchesLlamaCpp holds the direct conversions to llama-quantize's bytes.
func TestQuantizingAGGUFEqualsConverting(t *testing.T) {
	for _, name := range append(sortedKeys(fixtures), "gpt-oss-mxfp4") {
		t.Run(name, func(t *testing.T) {
			files := converttest.NewFolder(t, "testdata/"+name, 1)
			tensors, kind := files.Weights(t)
			if kind == quant.F32 { // No mix holds that exactly.
				kind, files[weightsFile] = quant.F16, converttest.Safetensors(t, quant.F16, tensors)
			}
			folder := Directory(files.Write(t))
			base := must(convert(t, folder, kind))(t)
			slices.Reverse(base.Tensors) // Depth is not the order in the file.
			for _, mix := range []quant.Type{quant.Q8_0, quant.Q4_K, quant.Q4_0} {
				got, want := must(rewrite(t, base, &mix))(t), must(convert(t, folder, mix))(t)
				if !slices.Equal(describeTensors(got, true), describeTensors(want, true)) || !reflect.DeepEqual(got.Metadata, want.Metadata) {
					t.Errorf("%s differs", MixName(mix))
				}
			}
		})
	}
}

func TestOnlyPreciseGGUFsAreQuantized(t *testing.T) {
	folder := Directory(converttest.NewFolder(t, "testdata/llama3", 1).Write(t))
	q8 := must(convert(t, folder, quant.Q8_0))(t)
	if again := must(rewrite(t, q8, new(quant.Q8_0)))(t); !reflect.DeepEqual(again.Tensors, q8.Tensors) {
		t.Error("Q8_0 changed on its way to Q8_0")
	}
	q4 := must(rewrite(t, q8, new(quant.Q4_0)))(t)
	source, _ := q8.Tensor("blk.1.ffn_up.weight")
	want := make([]byte, quant.Q4_0.RowBytes(source.Values()))
	if err := quant.Encode(quant.Q4_0, want, valuesOf(*source)); err != nil {
		t.Fatal(err)
	}
	if got, _ := q4.Tensor(source.Name); !slices.Equal(got.Data, want) {
		t.Error("Q8_0 to Q4_0 gave other bytes")
	}
	if _, err := rewrite(t, q4, new(quant.Q8_0)); err == nil || !strings.Contains(err.Error(), `"token_embd.weight" is Q4_0`) {
		t.Errorf("quantizing Q4_0: %v", err)
	}
}

func valuesOf(t gguf.Tensor) []float32 {
	values := make([]float32, t.Values())
	quant.Decode(t.Type, values, t.Data)
	return values
}
