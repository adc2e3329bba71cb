package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"mkbundle/bundler"
	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
)

const completion = "-p hello -n 8 --temp 0 --ignore-eos"

func newFolder(t *testing.T, name string) converttest.Folder {
	return converttest.NewFolder(t, "../../internal/convert/testdata/"+name, 2)
}

func TestBundleRunsItsModelWithItsDefaults(t *testing.T) {
	w := newWorkspace(t)
	w.succeeds(w.packer, words("create model.gguf -o model.bin -- "+completion)...)
	w.succeeds(w.packer, words("create -o again.bin ./model.gguf -- "+completion)...)
	if !bytes.Equal(w.read("model.bin"), w.read("again.bin")) {
		t.Error("equal inputs gave different bundles")
	}
	want := w.succeeds(w.packer, words("run model.gguf "+completion)...)
	if got := w.succeeds(w.path("model.bin")); got != want || len(got) < 8 {
		t.Errorf("the bundle says %q, and run says %q", got, want)
	}
	if got := w.succeeds(w.path("model.bin"), "-n", "2"); len(got) >= len(want) {
		t.Errorf("-n 2 did not override the default: %q", got)
	}
	bundle, err := bundler.Open(w.path("model.bin"))
	if err != nil {
		t.Fatal(err)
	}
	defer bundle.Close()
	if err := bundle.Verify(t.Context(), nil); err != nil || !bytes.Equal(bundle.Model, w.read("model.gguf")) {
		t.Errorf("the model changed, or %v", err)
	}
}

func TestTruncatedBundleSaysSo(t *testing.T) {
	w := newWorkspace(t)
	packer, err := os.Stat(w.packer)
	if err != nil {
		t.Fatal(err)
	}
	w.succeeds(w.packer, words("create model.gguf -o model.bin")...)
	size := int64(len(w.read("model.bin")))
	for _, length := range []int64{size - 1, size - 100_000, packer.Size()} {
		if err := os.Truncate(w.path("model.bin"), length); err != nil {
			t.Fatal(err)
		}
		w.fails(exitFailure, "model.bin: the bundle is truncated", w.path("model.bin"), "help")
	}
}

func TestFolderIsConverted(t *testing.T) {
	for _, name := range []string{"llama3", "mistral"} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			folder := newFolder(t, name).Write(t)
			w.succeeds(w.packer, "create", folder, "--quant", "Q4_0", "-o", "model.bin")
			w.succeeds(w.packer, "create", filepath.Join(folder, "model.safetensors.index.json"), "--quant=q4_0", "-o", "alone.gguf")
			if _, err := gguf.Parse(w.read("alone.gguf")); err != nil || !bytes.Contains(w.read("model.bin"), w.read("alone.gguf")) {
				t.Errorf("the bundle and the plain file hold different models, or %v", err)
			}
			want := w.succeeds(w.path("model.bin"), words(completion)...)
			if got := w.succeeds(w.packer, append([]string{"run", "--quant", "q4_0", folder}, words(completion)...)...); got != want {
				t.Errorf("run says %q, and the bundle says %q", got, want)
			}
			w.fails(exitFailure, "same file as the input", w.packer, "create", folder, "-o", filepath.Join(folder, "config.json"))
		})
	}
}

func TestRunKeepsOnlyTheCurrentConversion(t *testing.T) {
	w := newWorkspace(t)
	folder := newFolder(t, "mistral").Write(t)
	run := func() os.FileInfo {
		w.succeeds(w.packer, "run", folder, "-p", "the", "-n", "1")
		cached, _ := filepath.Glob(filepath.Join(w.cache, "converted/*/*"))
		if len(cached) != 1 {
			t.Fatalf("the cache holds %q", cached)
		}
		info, _ := os.Stat(cached[0])
		return info
	}
	first := run()
	if !run().ModTime().Equal(first.ModTime()) {
		t.Error("an unchanged model was converted again")
	}
	if err := os.Chtimes(filepath.Join(folder, "model-00002-of-00002.safetensors"), first.ModTime(), first.ModTime().AddDate(0, 0, 1)); err != nil {
		t.Fatal(err)
	}
	if run().Name() == first.Name() {
		t.Error("changed weights were not converted again")
	}
}

func TestBadModelsAreRefused(t *testing.T) {
	w := newWorkspace(t)
	with := func(key string, value any) []byte {
		o := tinyModel
		o.Metadata = gguf.Metadata{key: value}
		return testmodel.Bytes(o)
	}
	good := w.read("model.gguf")
	for want, data := range map[string][]byte{
		"is empty":                   nil,
		"HTML page":                  []byte("<!DOCTYPE html><title>404</title>"),
		"Git LFS pointer":            []byte("version https://git-lfs.github.com/spec/v1\n"),
		"header runs past the end":   good[:1000],
		"the download is incomplete": good[:len(good)-1000],
		"over the limit":             append([]byte("GGUF\x03\x00\x00\x00"), bytes.Repeat([]byte{0x7f}, 16)...),
		"mamba":                      with("general.architecture", "mamba\x1b[2J\n"),
		"novel-pre":                  with("tokenizer.ggml.pre", "novel-pre"),
	} {
		w.write("bad.gguf", data)
		w.fails(exitFailure, want, w.packer, words("create bad.gguf -o model.bin")...)
		w.fails(exitFailure, want, w.packer, words("run bad.gguf -p hello")...)
	}
	w.write("bad.gguf", with("split.count", uint16(3)))
	w.fails(exitFailure, "one of 3 parts", w.packer, words("create bad.gguf -o model.bin")...)
}

func TestBadPathsAreRefused(t *testing.T) {
	w := newWorkspace(t)
	before := w.read("model.gguf")
	if err := os.Link(w.path("model.gguf"), w.path("hard")); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"absent.gguf -o out":   "absent.gguf: no such file",
		"owner/tiny -o out":    "write hf:owner/tiny",
		"hf:tiny -o out":       "hf:OWNER/REPO",
		". -o out":             "such as model.gguf",
		"model.gguf -o .":      "it is a folder",
		"model.gguf -o no/out": "the folder no does not exist",
		"model.gguf -o hard":   "same file as the input",
		"hard -o ./model.gguf": "same file as the input",
		"https://huggingface.co/owner/tiny/blob/main/a.gguf -o out": "hf:owner/tiny: not in the cache",
	} {
		w.fails(exitFailure, want, w.packer, words("create "+line)...)
	}
	if !bytes.Equal(w.read("model.gguf"), before) {
		t.Error("the input changed")
	}
}
