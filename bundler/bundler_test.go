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
)

var weights = bytes.Repeat([]byte("GGUF weights "), 1000)

func contents() Contents {
	return Contents{
		Runtime: slices.Concat([]byte("\x7fELF code "), stamp[:], []byte(" more code")),
		Version: "v1.2.3", Target: "linux/amd64",
		Model: bytes.NewReader(weights), ModelSize: int64(len(weights)),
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
	if !bytes.Equal(b.Model, weights) || &b.Model[0] != &b.mapping.Data[modelAlignment] {
		t.Error("the model is not mapped in place at 64 KiB")
	}
	want := Digest{int64(len(weights)), fmt.Sprintf("%x", sha256.Sum256(weights))}
	if m := b.Manifest; m.Version != c.Version || m.Target != c.Target || m.Members[modelName] != want || !slices.Equal(b.Args, c.Args) {
		t.Errorf("manifest %+v, arguments %q", m, b.Args)
	}
	for name, want := range c.Files {
		if got, err := fs.ReadFile(b.Files, name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
	if err := b.Verify(t.Context()); err != nil {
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
		c.Runtime = append(c.Runtime, bytes.Repeat([]byte{1}, size-len(c.Runtime))...)
		_, data := create(t, c)
		b, err := open(t, data)
		if err == nil {
			err = b.Verify(t.Context())
		}
		if err != nil {
			t.Errorf("a runtime of %d bytes: %v", size, err)
		}
	}
}

func TestTruncatedIsNeverTakenForThePacker(t *testing.T) {
	elf, machO := contents(), contents()
	copy(machO.Runtime, "\xcf\xfa\xed\xfe")
	for shortest, c := range map[int]Contents{len(elf.Runtime): elf, modelAlignment: machO} {
		_, data := create(t, c)
		if isChanged := !bytes.HasPrefix(data, c.Runtime); isChanged == (shortest == modelAlignment) {
			t.Errorf("%q: stamped is %v", data[:4], isChanged)
		}
		for _, length := range []int{shortest, modelAlignment + 5, modelAlignment + len(weights), len(data) - 30, len(data) - 1} {
			if _, err := parse(data[:length]); err == nil || !strings.Contains(err.Error(), "the bundle is truncated") {
				t.Errorf("%q cut to %d bytes: %v", data[:4], length, err)
			}
		}
	}
}

func TestOtherFilesAreNotBundles(t *testing.T) {
	var archive bytes.Buffer
	zip.NewWriter(&archive).Close()
	for _, data := range [][]byte{nil, contents().Runtime, weights, archive.Bytes()} {
		if _, err := open(t, data); !errors.Is(err, ErrNotBundle) {
			t.Errorf("%.8q: %v", data, err)
		}
	}
	if _, err := Self(); !errors.Is(err, ErrNotBundle) {
		t.Errorf("the test binary: %v", err)
	}
}

func TestMarkerOccursOnceInARealExecutable(t *testing.T) {
	path, _ := os.Executable()
	data, err := os.ReadFile(path)
	if count := bytes.Count(data, stamp[:markerBytes]); count != 1 {
		t.Errorf("%d markers, error %v", count, err)
	}
}

func TestVerifyFindsWhatOpenDoesNotRead(t *testing.T) {
	_, data := create(t, contents())
	const kernel = "kernels/cuda/main.cu"
	for part, offset := range map[string]int{
		"the runtime": 5,
		modelName:     modelAlignment + 100,
		kernel:        bytes.Index(data, []byte(kernel)) + len(kernel) + 25,
	} {
		flipped := bytes.Clone(data)
		flipped[offset] ^= 1
		b, err := open(t, flipped)
		if err != nil {
			t.Fatal(err)
		}
		if err := b.Verify(t.Context()); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("a flipped bit in %s: %v", part, err)
		}
	}
}

func TestOpenRefusesForeignArchives(t *testing.T) {
	for want, manifest := range map[string]string{
		"format version 2":    `{"format": 2}`,
		"manifest.json":       `{"format":`,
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
		"not an mkbundle":   func(c *Contents) { c.Runtime = []byte("#!/bin/sh") },
		"a bundle already":  func(c *Contents) { c.Runtime = old },
		"were expected":     func(c *Contents) { c.ModelSize++ },
		`"../up" cannot be`: func(c *Contents) { c.Files["../up"] = nil },
		`"model.gguf"`:      func(c *Contents) { c.Files[modelName] = nil },
		"not valid UTF-8":   func(c *Contents) { c.Args = []string{"\xff"} },
		"over the limit":    func(c *Contents) { c.Args = []string{strings.Repeat("a", maxIndexBytes)} },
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

// FuzzParse varies what follows the gap, since the fuzzer is slow on 64 KiB of zeros.
func FuzzParse(f *testing.F) {
	c := contents()
	c.Model, c.ModelSize = strings.NewReader("GGUF"), 4
	_, data := create(f, c)
	const split = modelAlignment - 100
	f.Add(data[split:])
	f.Fuzz(func(t *testing.T, rest []byte) {
		b, err := parse(slices.Concat(data[:split], rest))
		if errors.Is(err, ErrNotBundle) || err == nil && int64(len(b.Model)) != b.Manifest.Members[modelName].Size {
			t.Errorf("a damaged bundle gave %v", err)
		}
	})
}
