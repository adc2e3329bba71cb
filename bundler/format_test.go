package bundler

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// readDump reads lines of hexadecimal, in which "zeros N" stands for a gap.
func readDump(t *testing.T, path string) (data []byte) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if count, isGap := strings.CutPrefix(line, "zeros "); isGap {
			n, _ := strconv.Atoi(count)
			data = append(data, make([]byte, n)...)
		} else if !strings.HasPrefix(line, "#") {
			if data, err = hex.AppendDecode(data, []byte(line)); err != nil {
				t.Fatal(err)
			}
		}
	}
	return data
}

// The dump is what version 1 wrote. Never renew it: add one for a new version.
func TestFormat1StaysReadable(t *testing.T) {
	b, err := open(t, readDump(t, "testdata/format1.hex"))
	if err != nil {
		t.Fatal(err)
	}
	_, public := keyPair(1)
	if err := b.Verify(t.Context(), public); err != nil {
		t.Error(err)
	}
	license, _ := fs.ReadFile(b.Files, "LICENSE")
	if b.Format != 1 || string(b.Model) != "GGUF" || string(license) != "Do as you like." ||
		b.Runtimes[0].Target != "linux/amd64" || !slices.Equal(b.Args, contents().Args) {
		t.Errorf("it reads as %+v with %q", b.manifest, b.Args)
	}
}

// A memoryFile spares a hundred waits for the disk.
type memoryFile []byte

func (f *memoryFile) WriteAt(data []byte, offset int64) (int, error) {
	*f = append(*f, make([]byte, max(0, int(offset)+len(data)-len(*f)))...)
	return copy((*f)[offset:], data), nil
}

func TestAnyContentsComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		model := rapid.SliceOf(rapid.Byte()).Draw(t, "model")
		c := Contents{
			Args:  rapid.SliceOf(rapid.String()).Draw(t, "arguments"),
			Files: rapid.MapOfN(rapid.StringMatching(`([a-c]/)?[é x-z]{1,9}`), rapid.SliceOf(rapid.Byte()), 0, 4).Draw(t, "files"),
		}
		c.Weights = []Source{sourceOf(Label{Role: RoleModel}, model)}
		for i, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`[a-zé]([._-]?[a-z0-9]){0,9}`), 0, 3, rapid.ID).Draw(t, "names") {
			label := Label{Name: name, Role: RoleModel, Args: rapid.SliceOf(rapid.String()).Draw(t, "own arguments")}
			c.Weights = append(c.Weights[:i], sourceOf(label, model[min(i, len(model)):]))
		}
		targets := rapid.SampledFrom([]string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"})
		for _, target := range rapid.SliceOfNDistinct(targets, 1, 4, rapid.ID).Draw(t, "targets") {
			c.Runtimes = append(c.Runtimes, runtimeFor(target))
		}
		l, err := newLayout(c)
		if err != nil {
			t.Fatal(err)
		}
		file := memoryFile{}
		if err := cmp.Or(l.writeStart(&file), writeWithin(t.Context(), &file, l.slots), l.writeRest(&file)); err != nil {
			t.Fatal(err)
		}
		b, err := parse(file)
		if err != nil {
			t.Fatal(err)
		}
		if err := b.Verify(t.Context(), nil); err != nil || len(b.Weights) != len(c.Weights) || !slices.Equal(b.Args, c.Args) {
			t.Fatalf("the models or the arguments changed, or %v", err)
		}
		for i, w := range b.Weights {
			if want := c.Weights[i]; w.Name != want.Name || !slices.Equal(w.Args, want.Args) || !bytes.Equal(w.Data, model[min(i, len(model)):]) {
				t.Errorf("%q came back as %+v", want.Name, w)
			}
		}
		for name, want := range c.Files {
			if got, err := fs.ReadFile(b.Files, name); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%q: %q, %v", name, got, err)
			}
		}
		for i, r := range b.Runtimes {
			if inPlace := len(c.Runtimes) == 1 && strings.HasPrefix(r.Target, "linux/"); bytes.Equal(r.Executable, c.Runtimes[i].Executable) == inPlace {
				t.Errorf("%s: only a runtime that starts in place is to be stamped", r.Target)
			}
		}
	})
}
