package bundler

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/stamp"
)

var weights = bytes.Repeat([]byte("GGUF weights "), 1000)

func runtimeFor(target string) Runtime {
	return Runtime{target, "v1.2.3", slices.Concat([]byte("\x7fELF code "), stamp.Blank(), []byte(" more code"))}
}

func contents() Contents {
	return Contents{
		Runtimes: []Runtime{runtimeFor("linux/amd64")},
		Model:    bytes.NewReader(weights), ModelSize: int64(len(weights)),
		Args:  []string{"--server", "-p", "two\nlines, \"quoted\" é", ""},
		Files: map[string][]byte{"kernels/cuda/main.cu": bytes.Repeat([]byte("kernel "), 500), "empty": nil},
	}
}

func create(t testing.TB, c Contents) (path string, data []byte) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "model.bin")
	err := Create(t.Context(), path, c)
	if err == nil {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path, data
}

func open(t *testing.T, data []byte) (*Bundle, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "copy.bin")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	bundle, err := Open(path)
	if err == nil {
		t.Cleanup(func() { bundle.Close() })
	}
	return bundle, err
}

func TestRoundTrip(t *testing.T) {
	c := contents()
	_, data := create(t, c)
	b, err := open(t, data)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(b.Model, weights) || &b.Model[0] != &b.data[modelAlignment] {
		t.Error("the model is not mapped in place at 64 KiB")
	}
	want := Digest{int64(len(weights)), fmt.Sprintf("%x", sha256.Sum256(weights))}
	if r := b.Runtimes[0]; r.Version != "v1.2.3" || r.Target != "linux/amd64" || b.Members[modelName] != want || !slices.Equal(b.Args, c.Args) {
		t.Errorf("manifest %+v, arguments %q", b.manifest, b.Args)
	}
	for name, want := range c.Files {
		if got, err := fs.ReadFile(b.Files, name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
	if info, err := fs.Stat(b.Files, "empty"); err != nil || info.Size() != 0 {
		t.Errorf("the empty file: %v, %v", info, err)
	}
	if err := b.Verify(t.Context(), nil); err != nil {
		t.Error(err)
	}
	if _, again := create(t, contents()); !bytes.Equal(data, again) {
		t.Error("equal contents gave different bundles")
	}
}

func TestRuntimeAtEveryDistanceFromTheBoundary(t *testing.T) {
	header := len(entry{name: modelName}.localHeader())
	for _, size := range []int{modelAlignment - header, modelAlignment - header + 1, modelAlignment} {
		c := contents()
		r := &c.Runtimes[0]
		r.Executable = append(r.Executable, bytes.Repeat([]byte{1}, size-len(r.Executable))...)
		_, data := create(t, c)
		b, err := open(t, data)
		if err == nil {
			err = b.Verify(t.Context(), nil)
		}
		if err != nil {
			t.Errorf("a runtime of %d bytes: %v", size, err)
		}
	}
}

func TestOtherFilesAreNotBundles(t *testing.T) {
	var archive bytes.Buffer
	zip.NewWriter(&archive).Close()
	for _, data := range [][]byte{nil, runtimeFor("").Executable, weights, archive.Bytes()} {
		if _, err := open(t, data); !errors.Is(err, ErrNotBundle) {
			t.Errorf("%.8q: %v", data, err)
		}
	}
}

func TestOpenRefusesForeignArchives(t *testing.T) {
	for want, manifest := range map[string]string{
		"format version 3":    `{"format": 3, "runtimes": 7}`,
		"cannot be a member":  `{"format": 1, "members": {"../up": {}}}`,
		"file of the weights": `{"format": 1, "weights_file": "../other.gguf"}`,
		"outside the file":    `{"format": 1, "runtimes": [{"offset": 5, "size": 9223372036854775807}]}`,
		"manifest.json":       `{"format":`,
		"needs a model":       `{"format": 2}`,
		"unknown role":        `{"format": 2, "weights": [{"name": "a", "role": "oracle"}]}`,
		"a model's name":      `{"format": 2, "weights": [{"name": "..", "role": "model"}]}`,
		"over the limit":      strings.Repeat(" ", maxIndexBytes+1),
		"compressed or moved": `{"format": 1}`,
	} {
		var data bytes.Buffer
		archive := zip.NewWriter(&data)
		for name, text := range map[string]string{modelName: "GGUF", argsName: "[]", manifestName: manifest} {
			member, _ := archive.Create(name)
			fmt.Fprint(member, text)
		}
		archive.Close()
		if _, err := parse(data.Bytes()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type modelFunc func(io.Writer) (int64, error)

func (f modelFunc) WriteTo(w io.Writer) (int64, error) { return f(w) }

func TestFailureLeavesTheOldFile(t *testing.T) {
	path, old := create(t, contents())
	var cancel context.CancelFunc
	for want, change := range map[string]func(*Contents){
		"not an mkbundle":    func(c *Contents) { c.Runtimes[0].Executable = []byte("#!/bin/sh") },
		"a bundle already":   func(c *Contents) { c.Runtimes[0].Executable = old },
		"needs a runtime":    func(c *Contents) { c.Runtimes = nil },
		"two runtimes":       func(c *Contents) { c.Runtimes = append(c.Runtimes, c.Runtimes...) },
		`target "plan9/386"`: func(c *Contents) { c.Runtimes = append(c.Runtimes, runtimeFor("plan9/386")) },
		"not an Ed25519":     func(c *Contents) { c.Key = []byte("short") },
		`"empty/under"`:      func(c *Contents) { c.Files["empty/under"] = nil },
		"were expected":      func(c *Contents) { c.ModelSize++ },
		`"../up" cannot be`:  func(c *Contents) { c.Files["../up"] = nil },
		`"model.gguf"`:       func(c *Contents) { c.Files[modelName] = nil },
		"not valid UTF-8":    func(c *Contents) { c.Args = []string{"\xff"} },
		"over the limit":     func(c *Contents) { c.Args = []string{strings.Repeat("a", maxIndexBytes)} },
		"unexpected EOF": func(c *Contents) {
			c.Model = modelFunc(func(io.Writer) (int64, error) { return 0, io.ErrUnexpectedEOF })
		},
		"context canceled": func(c *Contents) {
			c.Model = modelFunc(func(w io.Writer) (int64, error) { cancel(); return bytes.NewReader(weights).WriteTo(w) })
		},
	} {
		var ctx context.Context
		ctx, cancel = context.WithCancel(t.Context())
		c := contents()
		change(&c)
		if err := Create(ctx, path, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		cancel()
		files, _ := os.ReadDir(filepath.Dir(path))
		if now, _ := os.ReadFile(path); len(files) != 1 || !bytes.Equal(now, old) {
			t.Fatalf("%s: the folder holds %v, or the old bundle changed", want, files)
		}
	}
}

func TestTruncatedIsNeverTakenForAnotherFile(t *testing.T) {
	for target, shortest := range map[string]int{"linux/amd64": len(runtimeFor("").Executable), "darwin/arm64": modelAlignment} {
		c := contents()
		c.Runtimes[0].Target = target
		_, data := create(t, c)
		for _, length := range []int{shortest, modelAlignment + 5, modelAlignment + len(weights), len(data) - 30, len(data) - 1} {
			if _, err := parse(data[:length]); err == nil || !strings.Contains(err.Error(), "the bundle is truncated") {
				t.Errorf("%s, cut to %d bytes: %v", target, length, err)
			}
		}
	}
}
