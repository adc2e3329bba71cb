// Package converttest makes small Hugging Face model folders for tests.
package converttest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
)

// Folder is a Hugging Face model's files, by name.
type Folder map[string][]byte

// fixtureFile describes a model that is not a llama.
const fixtureFile = "fixture.json"

type fixture struct {
	Tokenizer string // a directory beside the model's, with the files that it lacks
	Shapes    map[string][]int
}

// NewFolder reads a model's configuration and tokenizer from a directory, and
// adds weights in the given number of safetensors files.
func NewFolder(t testing.TB, directory string, shards int) Folder {
	t.Helper()
	f := Folder{}
	f.addMissing(t, directory)
	if other := f.fixture(t).Tokenizer; other != "" {
		f.addMissing(t, filepath.Join(directory, "..", other))
	}
	f.SetWeights(t, shards)
	return f
}

func (f Folder) addMissing(t testing.TB, directory string) {
	t.Helper()
	files := os.DirFS(directory)
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && f[name] == nil {
			f[name], err = fs.ReadFile(files, name)
		}
		return err
	}))
}

func (f Folder) fixture(t testing.TB) (described fixture) {
	t.Helper()
	if f[fixtureFile] != nil {
		must(t, json.Unmarshal(f[fixtureFile], &described))
	}
	return described
}

// A Tensor has its shape outermost first.
type Tensor struct {
	Shape  []int
	Values []float32
	// ByteType, unless empty, is the type of a quantized tensor, whose Values are its bytes.
	ByteType string
}

func (tensor Tensor) encode(t testing.TB, kind quant.Type) (dtype string, data []byte) {
	t.Helper()
	if tensor.ByteType == "" {
		data = make([]byte, kind.RowBytes(len(tensor.Values)))
		must(t, quant.Encode(kind, data, tensor.Values))
		return kind.String(), data
	}
	for _, value := range tensor.Values {
		data = append(data, byte(value))
	}
	return tensor.ByteType, data
}

// asBytes makes a byte of each value's highest bits.
func (tensor Tensor) asBytes(dtype string, adjust func(byte) byte) Tensor {
	for i, value := range tensor.Values {
		tensor.Values[i] = float32(adjust(byte(int32(value*0x1p25) >> 16)))
	}
	tensor.ByteType = dtype
	return tensor
}

// NewTensor computes values from a name.
func NewTensor(name string, shape ...int) Tensor {
	return Tensor{Shape: shape, Values: hashedValues(name, shape)}
}

// Safetensors returns a file of tensors.
func Safetensors(t testing.TB, kind quant.Type, tensors map[string]Tensor) []byte {
	t.Helper()
	var data []byte
	entries := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		dtype, encoded := tensors[name].encode(t, kind)
		entries[name] = map[string]any{"dtype": dtype, "shape": tensors[name].Shape, "data_offsets": []int{len(data), len(data) + len(encoded)}}
		data = append(data, encoded...)
	}
	header, err := json.Marshal(entries)
	must(t, err)
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data)
}

// Weights computes the weights that config.json calls for, and returns their type there.
func (f Folder) Weights(t testing.TB) (map[string]Tensor, quant.Type) {
	t.Helper()
	var c folderConfig
	must(t, json.Unmarshal(f["config.json"], &c))
	shapes, tensors := f.fixture(t).Shapes, map[string]Tensor{}
	if shapes == nil {
		shapes = c.shapes()
	}
	for name, shape := range shapes {
		tensor := NewTensor(name, shape...)
		switch {
		case strings.HasSuffix(name, "_blocks"):
			tensor = tensor.asBytes("U8", func(codes byte) byte { return codes })
		case strings.HasSuffix(name, "_scales"):
			tensor = tensor.asBytes("U8", func(exponent byte) byte { return 120 + exponent%4 })
		case shapes[name+"_scale_inv"] != nil:
			tensor = tensor.asBytes("F8_E4M3", func(code byte) byte { return code &^ 0x40 }) // below 2
		}
		tensors[name] = tensor
	}
	return tensors, map[string]quant.Type{"bfloat16": quant.BF16, "float16": quant.F16, "float32": quant.F32}[c.Type]
}

// SetWeights writes Weights into the given number of files.
func (f Folder) SetWeights(t testing.TB, shards int) {
	t.Helper()
	tensors, kind := f.Weights(t)
	index := map[string]string{}
	for shard := range shards {
		file := "model.safetensors"
		if shards > 1 {
			file = fmt.Sprintf("model-%05d-of-%05d.safetensors", shard+1, shards)
		}
		share := map[string]Tensor{}
		for i, name := range slices.Sorted(maps.Keys(tensors)) {
			if i%shards == shard {
				share[name], index[name] = tensors[name], file
			}
		}
		f[file] = Safetensors(t, kind, share)
	}
	if shards > 1 {
		f.SetJSON(t, "model.safetensors.index.json", "weight_map", index)
	}
}

// SetJSON sets a top-level key of a JSON file, which need not exist.
func (f Folder) SetJSON(t testing.TB, name, key string, value any) {
	t.Helper()
	var err error
	object := map[string]any{}
	if f[name] != nil {
		must(t, json.Unmarshal(f[name], &object))
	}
	object[key] = value
	f[name], err = json.Marshal(object)
	must(t, err)
}

// Write puts the files in a temporary directory, and returns its path.
func (f Folder) Write(t testing.TB) string {
	t.Helper()
	directory := filepath.Join(t.TempDir(), "tiny")
	for name, data := range f {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(directory, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(directory, name), data, 0o600))
	}
	return directory
}

type folderConfig struct {
	Layers      int    `json:"num_hidden_layers"`
	Width       int    `json:"hidden_size"`
	FeedForward int    `json:"intermediate_size"`
	Heads       int    `json:"num_attention_heads"`
	KVHeads     int    `json:"num_key_value_heads"`
	HeadWidth   int    `json:"head_dim"`
	Vocab       int    `json:"vocab_size"`
	TiedOutput  bool   `json:"tie_word_embeddings"`
	Biases      bool   `json:"attention_bias"`
	Type        string `json:"dtype"`
}

func (c folderConfig) shapes() map[string][]int {
	shapes := map[string][]int{"model.embed_tokens.weight": {c.Vocab, c.Width}, "model.norm.weight": {c.Width}}
	if !c.TiedOutput {
		shapes["lm_head.weight"] = []int{c.Vocab, c.Width}
	}
	queries, keys := c.Heads*c.HeadWidth, c.KVHeads*c.HeadWidth
	for layer := range c.Layers {
		prefix := fmt.Sprintf("model.layers.%d.", layer)
		for name, shape := range map[string][]int{
			"input_layernorm": {c.Width}, "post_attention_layernorm": {c.Width},
			"mlp.gate_proj": {c.FeedForward, c.Width}, "mlp.up_proj": {c.FeedForward, c.Width}, "mlp.down_proj": {c.Width, c.FeedForward},
		} {
			shapes[prefix+name+".weight"] = shape
		}
		for name, shape := range map[string][]int{"q": {queries, c.Width}, "k": {keys, c.Width}, "v": {keys, c.Width}, "o": {c.Width, queries}} {
			shapes[prefix+"self_attn."+name+"_proj.weight"] = shape
			if c.Biases {
				shapes[prefix+"self_attn."+name+"_proj.bias"] = shape[:1]
			}
		}
	}
	return shapes
}

// hashedValues is simple enough for a reference script to repeat in numpy.
func hashedValues(name string, shape []int) []float32 {
	count := 1
	for _, length := range shape {
		count *= length
	}
	values, seed := make([]float32, count), crc32.ChecksumIEEE([]byte(name))
	for i := range values {
		bits := (uint32(i) + seed) * 2654435761
		values[i] = float32(int32((bits^bits>>15)*2246822519)>>8) * 0x1p-25
	}
	return values
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
