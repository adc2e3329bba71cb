package model_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/model"
)

// A golden is a small model and what others compute from it. testdata/goldens.py writes them.
type golden struct {
	// Metadata has each value's GGUF type and JSON.
	Metadata map[string]string
	Tensors  []recipe

	Context    int
	Tokens     []int32
	SecondText int
	// Results has, by implementation, a row for each of Positions:
	// log-probabilities, or what an encoder yields.
	Positions []int
	Results   map[string][][]float64
	// Drafts, in those of testdata/drafts, has the likeliest tokens of each step of a draft after Tokens.
	Drafts [][]struct {
		Token  int
		Chance float64
	}
}

// A recipe makes a tensor, once or in each of Layers.
type recipe struct {
	Name         string
	Layers       []int
	Shape        []int
	Half         bool
	Mean, Spread float32
	Values       []float32 // in place of seeded ones
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse[T any](text string) (value T) {
	err := json.Unmarshal([]byte(text), &value)
	return must(value, err)
}

func readGolden(name string) *golden {
	return parse[*golden](string(must(os.ReadFile(filepath.Join("testdata", name+".json")))))
}

func eachGolden(t *testing.T, test func(*testing.T, *golden)) {
	for _, path := range must(filepath.Glob("testdata/*.json")) {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		t.Run(name, func(t *testing.T) { test(t, readGolden(name)) })
	}
}

// file rebuilds the GGUF that llama.cpp's converter wrote, without its vocabulary.
func (g *golden) file() *gguf.File {
	f := &gguf.File{Metadata: gguf.Metadata{}}
	for key, value := range g.Metadata {
		f.Metadata[key] = typed(value)
	}
	for _, r := range g.Tensors {
		if r.Layers == nil {
			f.Tensors = append(f.Tensors, r.tensor(r.Name))
		}
		for _, layer := range r.Layers {
			f.Tensors = append(f.Tensors, r.tensor(fmt.Sprintf("blk.%d.%s", layer, r.Name)))
		}
	}
	return f
}

func (g *golden) load(t *testing.T, f *gguf.File) *model.Model {
	t.Helper()
	m, err := model.Load(f, model.Options{Context: g.Context})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func typed(value string) any {
	kind, text, _ := strings.Cut(value, " ")
	return map[string]func(string) any{
		"string": oneOrMany[string], "bool": oneOrMany[bool],
		"uint32": oneOrMany[uint32], "int32": oneOrMany[int32], "float32": oneOrMany[float32],
	}[kind](text)
}

func oneOrMany[T any](text string) any {
	if text[0] == '[' {
		return parse[[]T](text)
	}
	return parse[T](text)
}

func (r recipe) tensor(name string) gguf.Tensor {
	t := gguf.Tensor{Name: name, Type: quant.F32, Shape: r.Shape}
	if r.Half {
		t.Type = quant.F16
	}
	values, seed := r.Values, crc32.ChecksumIEEE([]byte(name))
	for i := len(values); i < t.Values(); i++ {
		values = append(values, r.Mean+r.Spread*seeded(seed+uint32(i)))
	}
	return filled(t, values)
}

func filled(t gguf.Tensor, values []float32) gguf.Tensor {
	t.Data = make([]byte, t.Bytes())
	return must(t, quant.Encode(t.Type, t.Data, values))
}

// seeded is the twin of seeded in goldens.py: one of 1,024 steps from -1 up to 1.
func seeded(x uint32) float32 {
	for range 3 {
		x = (x ^ x>>16) * 0x45d9f3b
	}
	return float32(x>>22)/512 - 1
}
