package convert

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// tuning is a model and an adapter, and what the two add up to in transformers' layout.
type tuning struct {
	files   converttest.Folder
	base    Folder
	merged  map[string]converttest.Tensor
	adapter converttest.Adapter
}

func newTuning(t testing.TB, fixture string) *tuning {
	files := converttest.NewFolder(t, "testdata/"+fixture, 1)
	tensors, _ := files.Weights(t)
	for _, tensor := range tensors {
		for i, value := range tensor.Values { // F16 holds these exactly.
			tensor.Values[i] = float32(math.Round(float64(value)*1024) / 1024)
		}
	}
	files[weightsFile] = converttest.Safetensors(t, quant.F32, tensors)
	return &tuning{files, Directory(files.Write(t)), tensors, converttest.Adapter{}}
}

func (u *tuning) adapt(module string, rank int, scale float64) {
	weights := u.merged[module+".weight"]
	rows, columns := weights.Shape[0], weights.Shape[1]
	isConv1D := strings.Contains(module, ".c_") // PEFT adapts GPT-2's as if they were not transposed.
	if isConv1D {
		u.adapter.Adapt(module, rank, columns, rows)
	} else {
		u.adapter.Adapt(module, rank, rows, columns)
	}
	half := func(name string) []float32 { return u.adapter[peftPrefix+module+name].Values }
	a, b := half(".lora_A.weight"), half(".lora_B.weight")
	term := func(row, k, column int) float32 { return b[row*rank+k] * a[k*columns+column] }
	if converttest.IsEmbedding(module) {
		a, b = half(".lora_embedding_A"), half(".lora_embedding_B")
	}
	if converttest.IsEmbedding(module) || isConv1D {
		term = func(row, k, column int) float32 { return b[column*rank+k] * a[k*rows+row] }
	}
	values := slices.Clone(weights.Values)
	for i := range values {
		for k := range rank {
			values[i] += float32(scale) * term(i/columns, k, i%columns)
		}
	}
	u.merged[module+".weight"] = converttest.Tensor{Shape: weights.Shape, Values: values}
}

func (u *tuning) peft(t testing.TB, settings string) (*Adapter, error) {
	return NewPEFTAdapter(t.Context(), Directory(u.adapter.Folder(t, settings).Write(t)))
}

// check merges into the safetensors and into their GGUF file.
func (u *tuning) check(t *testing.T, adapters ...*Adapter) {
	t.Helper()
	files := maps.Clone(u.files)
	files[weightsFile] = converttest.Safetensors(t, quant.F32, u.merged)
	want := must(convert(t, Directory(files.Write(t)), quant.F16))(t)
	sameWeights(t, "safetensors", must(convert(t, u.base, quant.F16, adapters...))(t), want)
	got, err := rewrite(t, must(convert(t, u.base, quant.F16))(t), nil, adapters...)
	if ggufCounterparts(want) != nil {
		sameWeights(t, "GGUF", must(got, err)(t), want)
	} else if err == nil || !strings.Contains(err.Error(), "convert it to a GGUF adapter") {
		t.Errorf("on an architecture without a table of modules: %v", err)
	}
}

func sameWeights(t *testing.T, label string, got, want *gguf.File) {
	t.Helper()
	const tolerance = 1e-3 // one step of F16
	if len(got.Tensors) != len(want.Tensors) {
		t.Fatalf("%s: %d tensors, want %d", label, len(got.Tensors), len(want.Tensors))
	}
	for _, w := range want.Tensors {
		g, found := got.Tensor(w.Name)
		if !found || !slices.EqualFunc(valuesOf(*g), valuesOf(w), func(a, b float32) bool {
			return math.Abs(float64(a-b)) <= tolerance*max(1, math.Abs(float64(b)))
		}) {
			t.Errorf("%s: %s differs", label, w.Name)
		}
	}
}

// untie makes the expected model keep the base's embedding as its output.
func (u *tuning) untie() {
	for name, tensor := range u.merged {
		if _, found := u.merged["lm_head.weight"]; !found && (strings.HasSuffix(name, "embed_tokens.weight") || name == "transformer.wte.weight") && u.merged["language_model.lm_head.weight"].Shape == nil {
			u.merged["lm_head.weight"] = tensor
		}
	}
}

func TestEveryMatrixOfEveryFamilyIsMerged(t *testing.T) {
	for name := range fixtures {
		t.Run(name, func(t *testing.T) {
			u := newTuning(t, name)
			plan := must(NewPlan(t.Context(), u.base, Options{Type: quant.F16}))(t)
			u.untie()
			modules := map[string]bool{}
			for _, tensor := range plan.tensors {
				if strings.HasPrefix(tensor.name, "mtp.") { // transformers loads no head, so PEFT adapts none.
					continue
				}
				if module, found := strings.CutSuffix(tensor.name, ".weight"); found && len(u.merged[tensor.name].Shape) == 2 && len(tensor.Shape) == 2 {
					modules[module] = true
				}
			}
			for module := range modules {
				u.adapt(module, 5, 1.5)
			}
			u.check(t, must(u.peft(t, `"r": 5, "lora_alpha": 7.5`))(t))
		})
	}
}

const query0, query1, down1 = "model.layers.0.self_attn.q_proj", "model.layers.1.self_attn.q_proj", "model.layers.1.mlp.down_proj"

func TestRanksAndAlphas(t *testing.T) {
	const patterns = `"r": 4, "lora_alpha": 8, "rank_pattern": {"q_proj": 9, "proj": 1}, "alpha_pattern": {"layers.1.self_attn.q_proj": 3, "^model.*q_proj": 6}`
	for settings, scales := range map[string][3]float64{
		patterns:                          {6.0 / 9, 3.0 / 9, 8.0 / 4},
		patterns + `, "use_rslora": true`: {6.0 / 3, 3.0 / 3, 8.0 / 2},
	} {
		u := newTuning(t, "llama3")
		u.adapt(query0, 9, scales[0])
		u.adapt(query1, 9, scales[1])
		u.adapt(down1, 4, scales[2])
		u.check(t, must(u.peft(t, settings))(t))
	}
}

func TestAdaptersAddUp(t *testing.T) {
	u := newTuning(t, "llama3")
	u.adapt(query0, 8, 1)
	first := must(u.peft(t, `"bias": "none"`))(t)
	clear(u.adapter)
	u.adapt(query0, 2, 4)
	u.check(t, first, must(u.peft(t, `"r": 2`))(t))
}

func TestWholeTensorsReplaceTheBases(t *testing.T) {
	u := newTuning(t, "llama3")
	u.untie()
	for saved, name := range map[string]string{
		"lm_head.weight": "lm_head.weight", query0 + ".base_layer.bias": query0 + ".bias", query0 + ".base_layer.weight": query0 + ".weight",
	} {
		u.merged[name] = converttest.NewTensor(saved+" trained", u.merged[name].Shape...)
		u.adapter[peftPrefix+saved] = u.merged[name]
	}
	u.adapt(query0, 8, 1)
	u.check(t, must(u.peft(t, `"modules_to_save": ["lm_head"], "bias": "lora_only"`))(t))
}

func TestTheAdaptersChatTemplateIsTaken(t *testing.T) {
	u := newTuning(t, "llama3")
	u.adapt(query0, 8, 1)
	files := u.adapter.Folder(t, `"r": 8`)
	files[templateFile] = []byte("tuned")
	adapter := must(NewPEFTAdapter(t.Context(), Directory(files.Write(t))))(t)
	if got := must(convert(t, u.base, quant.F16, adapter))(t).Metadata[templateKey]; got != "tuned" {
		t.Errorf("the template is %q", got)
	}
}

func ggufAdapter(t testing.TB, file *gguf.File) (*Adapter, error) {
	data, folder := must(file.Encode())(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "lora.gguf"), data, 0o600); err != nil {
		t.Fatal(err)
	}
	return NewGGUFAdapter(Directory(folder), "lora.gguf", data[:24], must(gguf.Parse(data))(t))
}

// newGGUFAdapter has rank 2, for a matrix whose rows keep their order and for the embedding.
func (u *tuning) newGGUFAdapter(t testing.TB, scale float64) *gguf.File {
	u.untie()
	u.adapt(down1, 2, scale)
	u.adapt("model.embed_tokens", 2, scale)
	file := &gguf.File{Metadata: gguf.Metadata{"general.architecture": "llama", "adapter.type": "lora"}}
	for _, names := range [][2]string{
		{"blk.1.ffn_down.weight.lora_a", down1 + ".lora_A.weight"}, {"blk.1.ffn_down.weight.lora_b", down1 + ".lora_B.weight"},
		{"token_embd.weight.lora_a", "model.embed_tokens.lora_embedding_A"}, {"token_embd.weight.lora_b", "model.embed_tokens.lora_embedding_B"},
	} {
		source := u.adapter[peftPrefix+names[1]]
		values, shape := slices.Clone(source.Values), []int{source.Shape[1], source.Shape[0]}
		if names[0] == "token_embd.weight.lora_a" {
			for i := range values {
				values[i] = source.Values[i%2*source.Shape[1]+i/2]
			}
			shape = source.Shape
		}
		data := make([]byte, 4*len(values))
		if err := quant.Encode(quant.F32, data, values); err != nil {
			t.Fatal(err)
		}
		file.Tensors = append(file.Tensors, gguf.Tensor{Name: names[0], Type: quant.F32, Shape: shape, Data: data})
	}
	return file
}

func TestGGUFAdapters(t *testing.T) {
	for alpha, scale := range map[float32]float64{0: 1, 6: 3} {
		u := newTuning(t, "llama3")
		file := u.newGGUFAdapter(t, scale)
		file.Metadata["adapter.lora.alpha"] = alpha
		u.check(t, must(ggufAdapter(t, file))(t))
	}
	for want, change := range map[string]func(*gguf.File){
		"no LoRA adapter":                func(f *gguf.File) { delete(f.Metadata, "adapter.type") },
		`architecture "qwen2"`:           func(f *gguf.File) { f.Metadata["general.architecture"] = "qwen2" },
		"alora.invocation_tokens":        func(f *gguf.File) { f.Metadata["adapter.alora.invocation_tokens"] = []uint32{1} },
		"only one of its two":            func(f *gguf.File) { f.Tensors = f.Tensors[1:] },
		`"output_norm.weight" is no LoR`: func(f *gguf.File) { f.Tensors[0].Name = "output_norm.weight" },
		"only matrices":                  func(f *gguf.File) { f.Tensors[0].Shape = append(f.Tensors[0].Shape, 1) },
		"changes no tensor":              func(f *gguf.File) { f.Tensors = nil },
	} {
		u := newTuning(t, "llama3")
		file := u.newGGUFAdapter(t, 1)
		change(file)
		adapter, err := ggufAdapter(t, file)
		if err == nil {
			_, err = convert(t, u.base, quant.F16, adapter)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// In the base's own type, so small a change would round away.
func TestAQuantizedBaseKeepsASmallAdapter(t *testing.T) {
	for base, want := range map[quant.Type]quant.Type{quant.Q8_0: quant.F16, quant.Q4_0: quant.Q8_0} {
		u := newTuning(t, "llama3")
		u.adapt(down1, 8, 1)
		before := must(convert(t, u.base, base))(t)
		after := must(rewrite(t, before, nil, must(u.peft(t, `"lora_alpha": 0.08`))(t)))(t)
		for i, tensor := range after.Tensors {
			if isMerged := tensor.Name == "blk.1.ffn_down.weight"; isMerged && tensor.Type != want || !isMerged && !slices.Equal(tensor.Data, before.Tensors[i].Data) {
				t.Errorf("on %s, %s became %s", base, tensor.Name, tensor.Type)
			}
		}
	}
}

func TestWhatCannotBeMergedIsNamed(t *testing.T) {
	add := func(name string, shape ...int) func(converttest.Adapter) {
		return func(a converttest.Adapter) { a[peftPrefix+name] = converttest.NewTensor(name, shape...) }
	}
	for want, c := range map[string]struct {
		settings string
		change   func(converttest.Adapter)
	}{
		"use_dora cannot":         {settings: `"use_dora": true`},
		"use_novelty cannot":      {settings: `"use_novelty": {"a": 1}`},
		"arrow_config cannot":     {settings: `"arrow_config": {"top_k": 3}`},
		"layer_replication":       {settings: `"layer_replication": [[0, 2]]`},
		"target_parameters":       {settings: `"target_parameters": ["experts"]`},
		"trainable_token_indices": {settings: `"trainable_token_indices": [1]`},
		"alora_invocation_tokens": {settings: `"alora_invocation_tokens": [1]`},
		`"pissa_niter_4"`:         {settings: `"init_lora_weights": "pissa_niter_4"`},
		`peft_type "IA3"`:         {settings: `"peft_type": "IA3"`},
		`pattern "(?!q)"`:         {settings: `"alpha_pattern": {"(?!q)": 1}`},
		"gives it 4":              {settings: `"r": 4`},
		"weights are damaged":     {settings: `"lora_alpha": 1e300`},
		"ensure_weight_tying":     {`"ensure_weight_tying": true`, add("lm_head.weight", 304, 64)},
		"does it add tokens":      {change: add("lm_head.weight", 305, 64)},
		"score.weight":            {change: add("score.weight", 2, 64)},
		"lora_magnitude_vector":   {change: add(query0+".lora_magnitude_vector", 128)},
		"only one of its two":     {change: add(query1+".lora_A.weight", 8, 64)},
		"the shape [128 32]":      {change: add(query0+".lora_A.weight", 8, 32)},
		"layers.7.mlp.up_proj":    {change: func(a converttest.Adapter) { a.Adapt("model.layers.7.mlp.up_proj", 8, 96, 64) }},
		"changes no tensor":       {change: func(a converttest.Adapter) { clear(a); a.Adapt("model.visual.proj", 8, 4, 4) }},
		"holds NaN":               {change: func(a converttest.Adapter) { a[peftPrefix+query0+".lora_B.weight"].Values[3] = float32(math.NaN()) }},
	} {
		u := newTuning(t, "llama3")
		u.adapt(query0, 8, 1)
		if c.change != nil {
			c.change(u.adapter)
		}
		adapter, err := u.peft(t, strings.TrimPrefix(c.settings+`, "use_qalora": false, "loftq_config": {}`, ","))
		if err == nil {
			_, err = convert(t, u.base, quant.F16, adapter)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnAdapterOfAnyShapesMergesOrIsRefused(t *testing.T) {
	u := newTuning(t, "llama3")
	base := must(convert(t, u.base, quant.F16))(t)
	rapid.Check(t, func(r *rapid.T) {
		clear(u.adapter)
		module, shape := rapid.SampledFrom([]string{query0, "model.embed_tokens", "lm_head"}).Draw(r, "module"), rapid.SampledFrom([]int{0, 8, 8, 64, 128, 304})
		for _, half := range rapid.SampledFrom([][]string{{"A.weight", "B.weight"}, {"embedding_A", "embedding_B"}, {"A", "embedding_B"}}).Draw(r, "halves") {
			u.adapter[peftPrefix+module+".lora_"+half] = converttest.NewTensor(half, shape.Draw(r, "rows"), shape.Draw(r, "columns"))
		}
		adapter, err := u.peft(t, `"r": 8`)
		if err == nil {
			_, err = rewrite(t, base, nil, adapter)
		}
		if err != nil && !strings.Contains(err.Error(), module) {
			r.Errorf("the module is not named in: %v", err)
		}
	})
}

func FuzzPEFTConfig(f *testing.F) {
	f.Add([]byte(`{"peft_type": "LORA", "r": 4, "use_rslora": true, "rank_pattern": {"^a.b": 2}, "alpha_pattern": null, "use_dora": false}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if c, err := parsePEFTConfig(text); err == nil && !strings.EqualFold(c.Type, "lora") {
			t.Errorf("the type %q passed", c.Type)
		}
	})
}
