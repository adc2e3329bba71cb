package main

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

// addModels writes other.gguf, in F16, and embed.gguf.
func (w *workspace) addModels() {
	w.write("other.gguf", testmodel.Bytes(testmodel.Options{Width: 64, Type: quant.F16}))
	w.write("embed.gguf", testmodel.Bytes(testmodel.Options{Architecture: "bert", Width: 64, Type: quant.Q8_0}))
}

// lists compares model.bin's weight files with lines of a name, the file that it equals, and its arguments.
func (w *workspace) lists(format int, lines ...string) {
	w.Helper()
	i := w.inspect()
	var got []string
	for _, weights := range i.Weights {
		file := "?"
		for _, name := range words(w.listing()) {
			if strings.HasSuffix(name, ".gguf") && w.sum(name) == i.Members[weights.Member].SHA256 {
				file = name
			}
		}
		got = append(got, strings.TrimSpace(weights.Name+" "+file+" "+quoteArguments(weights.Arguments)))
	}
	if i.Format != format || !slices.Equal(got, lines) {
		w.Errorf("format %d with %q, want %d with %q", i.Format, got, format, lines)
	}
}

func TestSeveralModels(t *testing.T) {
	w := newWorkspace(t)
	w.addModels()
	w.writeKeys("ours")
	w.do("create other.gguf --quant q4_0 -o small.gguf")
	wantAll(t, w.do("create talk=model.gguf embed.gguf b=other.gguf --quant b=q4_0 --sign ours.pem -o model.bin --args", "talk=--temp 0 -sys 'Be brief.'"),
		"holds talk, embed, b", "Try: ./model.bin --server")
	w.lists(2, "talk model.gguf --temp 0 -sys 'Be brief.'", "embed embed.gguf", "b small.gguf")
	wantAll(t, w.do("inspect model.bin"), "Model      talk: ", "embed: ", "(bert)", "Runs with  --temp 0", w.sum("small.gguf"))
	w.do("verify model.bin --key ours.pub")

	w.do("extract model.bin")
	w.do("extract model.bin embed -o one")
	w.do("create model.bin@embed -o alone.gguf")
	for _, path := range []string{"model-files/models/embed/model.gguf", "one/models/embed/model.gguf", "alone.gguf"} {
		if w.sum(path) != w.sum("embed.gguf") {
			t.Errorf("%s is another file", path)
		}
	}
	if w.do("create model.bin -o again.bin --sign ours.pem"); w.sum("again.bin") != w.sum("model.bin") {
		t.Error("a bundle made of the bundle differs from it")
	}

	data := w.read("model.bin")
	data[bytes.Index(data, w.read("small.gguf"))+len(w.read("small.gguf"))-1] ^= 1
	w.write("bad.bin", data)
	for _, line := range []string{"verify bad.bin", "extract bad.bin talk", "update bad.bin --remove b", "create bad.bin@talk -o out"} {
		w.refuses(line, "the bundle is damaged: models/b/model.gguf")
	}
	w.refuses("create model.bin -o out.gguf", "choose one as in model.bin@talk")
	w.refuses("create x=model.bin -o out", "choose one")
	w.refuses("create model.bin@absent -o out", "it holds talk, embed, b")
	w.refuses("create a=model.gguf b=small.gguf --quant q8_0 -o out", "small.gguf: tensor")
}

func TestUpdateAddsReplacesAndRemovesModels(t *testing.T) {
	w := newWorkspace(t)
	w.addModels()
	w.do("create model.gguf -o model.bin --system-prompt Hi -- --temp 0")
	w.do("update model.bin model=other.gguf")
	w.lists(1, "other.gguf")
	w.do("update model.bin vectors=embed.gguf")
	w.lists(2, "model other.gguf --system-prompt Hi --temp 0", "vectors embed.gguf")
	w.do("update model.bin --keep-runtime MODEL=model.gguf other.gguf --args", "other=-n 3")
	w.lists(2, "model model.gguf --system-prompt Hi --temp 0", "vectors embed.gguf", "other other.gguf -n 3")
	w.do("update model.bin --remove vectors --args other= --args", "model=-n 5")
	w.lists(2, "model model.gguf --system-prompt Hi --temp 0 -n 5", "other other.gguf")
	w.refuses("update model.bin --remove model --remove other", "without a model")
	w.refuses("update model.bin --remove vectors", `no file or model "vectors"`)

	w.do("create model.bin@model -o taken.bin")
	w.do("create model.gguf -o direct.bin --system-prompt Hi -- --temp 0 -n 5")
	if w.sum("taken.bin") != w.sum("direct.bin") {
		t.Error("a model taken out of the bundle is not the format 1 bundle of it")
	}
	w.do("create other.gguf --quant q8_0 -o small.gguf")
	w.do("update model.bin other=model.bin@other --quant q8_0 --system-prompt New")
	w.lists(2, "model model.gguf --temp 0 -n 5", "other small.gguf")
}

func TestBundlesJoinWithTheirSettings(t *testing.T) {
	w := newWorkspace(t)
	w.addModels()
	w.write("terms", []byte("As is."))
	w.do("create model.gguf -o a.bin --license terms --system-prompt Hi -- --server --temp 0 --port 1")
	w.do("create embed.gguf -o b.bin --license model.gguf -- --pooling cls")
	wantAll(t, w.do("create a.bin b.bin -o model.bin -- --server"), "are left out: --server --port 1")
	w.lists(2, "a model.gguf --system-prompt Hi --temp 0", "b embed.gguf --pooling cls")
	if i := w.inspect(); i.Members["models/a/LICENSE"].Size != 6 || i.Members["models/b/LICENSE"].SHA256 != w.sum("model.gguf") || len(i.Arguments) != 1 {
		t.Errorf("it has %v and %q", i.Members, i.Arguments)
	}
	if w.do("update model.bin --remove b"); w.inspect().Members["models/b/LICENSE"].Size != 0 {
		t.Error("a removed model's licence stayed")
	}
	w.do("update a.bin b.bin -o model.bin -- --temp 1")
	w.lists(2, "a model.gguf --system-prompt Hi", "b embed.gguf --pooling cls")
	w.do("update a.bin b.bin -o model.bin")
	w.lists(2, "a model.gguf --system-prompt Hi --temp 0", "b embed.gguf --pooling cls")
	if i := w.inspect(); !slices.Equal(i.Arguments, words("--server --port 1")) || i.Members["LICENSE"].Size != 6 {
		t.Errorf("the updated bundle has %v and %q", i.Members, i.Arguments)
	}
}

func TestMistakesWithSeveralModels(t *testing.T) {
	w := newWorkspace(t)
	for line, want := range map[string]string{
		"a=model.gguf A=model.gguf -o out":          "two models have the name A",
		"model.gguf ./model.gguf -o out":            "would both have the name model",
		"a:b=model.gguf -o out":                     "cannot be a model's name",
		"a= -o out":                                 "names no model",
		"model.gguf a=model.gguf -o out.gguf":       "holds one model",
		"model.gguf a=model.gguf --lora x -o out":   "must say which",
		"model.gguf --lora= -o out":                 "names no adapter",
		"a=model.gguf --quant b=f16 -o out":         "add b=MODEL",
		"a=model.gguf --args b=--ignore-eos -o out": "the models are a",
		"a=model.gguf --args --ignore-eos -o out":   "start with the model's name",
		"a=model.gguf --args a=--port=1 -o out":     "--port 1 would apply to every model",
		"a=model.gguf --args a=--tmep=1 -o out":     "--tmep",
		"a=model.gguf --args a='unclosed -o out":    "not closed",
	} {
		w.fails(exitUsage, want, w.packer, words("create "+line)...)
	}
	w.write("a=b.gguf", w.read("model.gguf"))
	w.do("create a=b.gguf -o model.bin")
	w.lists(1, "model.gguf")
}

func TestLoRA(t *testing.T) {
	w := newWorkspace(t)
	base, tuned := newFolder(t, "llama3").Write(t), converttest.Adapter{}
	tuned.Adapt("model.layers.0.self_attn.q_proj", 4, 128, 64)
	adapter := tuned.Folder(t, `"r": 4`).Write(t)
	w.do("create --quant bf16 -o base.gguf", base)
	w.do("create -o direct.gguf --lora", adapter, base)
	w.do("create base.gguf -o model.bin")
	w.do("create model.bin --quant q8_0 -o late.gguf --lora", adapter)
	w.do("create base.gguf --quant q8_0 -o plain.gguf")
	tensors := func(name string) map[string]string {
		file, err := gguf.Parse(w.read(name))
		if err != nil {
			t.Fatal(err)
		}
		data := map[string]string{}
		for _, tensor := range file.Tensors {
			data[tensor.Name] = string(tensor.Data)
		}
		return data
	}
	direct, late := tensors("direct.gguf"), tensors("late.gguf")
	for name, plain := range tensors("plain.gguf") {
		if direct[name] != late[name] || (direct[name] != plain) != (name == "blk.0.attn_q.weight") {
			t.Errorf("%s is wrong", name)
		}
	}
	if got, want := w.do("run --lora "+adapter+" "+base+" "+completion), w.succeeds(w.packer, words("run direct.gguf "+completion)...); !strings.HasPrefix(got, want) {
		t.Errorf("run --lora says %q, want %q", got, want)
	}
	w.refuses("create -o out "+adapter, "give this as --lora")
	w.refuses("create model.gguf -o out --lora base.gguf", "no LoRA adapter")
	w.refuses("create model.gguf -o out --lora absent", "no such file")
	w.refuses("create model.gguf -o out --lora "+base, "no adapter_config.json")
	w.refuses("create base.gguf -o "+adapter+"/adapter_config.json --lora "+adapter, "same file as the input")
}
