package bundler

import (
	"bytes"
	"crypto/ed25519"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/stamp"
)

func sourceOf(l Label, data []byte) Source { return Source{l, bytes.NewReader(data), int64(len(data))} }

func withWeights(c Contents, sources ...Source) Contents {
	c.Model, c.ModelSize, c.Weights = nil, 0, sources
	return c
}

var teamLabels = []Label{
	{Name: "eyes", Role: RoleProjector, Owner: "talk"},
	{Name: "talk", Role: RoleModel, Args: []string{"--temp", "0"}},
	{Name: "vectors", Role: RoleModel},
}

// team has three weight files, each of which holds its own name.
func team(key ed25519.PrivateKey) Contents {
	var sources []Source
	for _, l := range teamLabels {
		sources = append(sources, sourceOf(l, []byte("GGUF "+l.Name)))
	}
	return withWeights(smallest(key), sources...)
}

func checkTeam(t *testing.T, b *Bundle, key ed25519.PublicKey) {
	t.Helper()
	if err := b.Verify(t.Context(), key); err != nil || b.Format != 2 || len(b.Weights) != len(teamLabels) || string(b.Model) != "GGUF talk" {
		t.Fatalf("it reads as %+v; %v", b.manifest, err)
	}
	for i, w := range b.Weights {
		if !reflect.DeepEqual(w.Label, teamLabels[i]) || string(w.Data) != "GGUF "+w.Name || b.Members[w.Member()] != digestOf(w.Data) {
			t.Errorf("weight file %d is %+v", i, w)
		}
	}
}

func TestSeveralWeightFilesAreMappedInPlace(t *testing.T) {
	private, public := keyPair(1)
	_, data := create(t, team(private))
	b, err := open(t, data)
	if err != nil {
		t.Fatal(err)
	}
	checkTeam(t, b, public)
	for i, w := range b.Weights {
		if &w.Data[0] != &b.data[(i+1)*modelAlignment] {
			t.Errorf("%s is not in its place", w.Name)
		}
	}
	for _, length := range []int{modelAlignment, 2*modelAlignment + 1, len(data) - 1} {
		if _, err := parse(data[:length]); err == nil || !strings.Contains(err.Error(), "the bundle is truncated") {
			t.Errorf("cut to %d bytes: %v", length, err)
		}
	}
}

func TestOneUnnamedModelStaysFormat1(t *testing.T) {
	private, _ := keyPair(1)
	c := withWeights(smallest(private), sourceOf(Label{Role: RoleModel}, []byte("GGUF")))
	c.Runtimes[0] = firstRelease()
	if _, data := create(t, c); !bytes.Equal(data, readDump(t, "testdata/format1.hex")) {
		t.Error("the bytes are not those that the first release wrote")
	}
}

// firstRelease has a stamp that names no format.
func firstRelease() Runtime {
	return Runtime{"linux/amd64", "v1.2.3", slices.Concat([]byte("\x7fELF code "), stamp.Blank()[:24], []byte(" more code"))}
}

func TestBadListsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Contents){
		"both Model and Weights":  func(c *Contents) { c.Model = strings.NewReader("") },
		`"" cannot be`:            func(c *Contents) { c.Weights[2].Name = "" },
		`"a/b" cannot be`:         func(c *Contents) { c.Weights[2].Name = "a/b" },
		"have the name TALK":      func(c *Contents) { c.Weights[2].Name = "TALK" },
		"unknown role":            func(c *Contents) { c.Weights[2].Role = "" },
		"cannot belong":           func(c *Contents) { c.Weights[2].Owner = "talk" },
		"no model of the bundle":  func(c *Contents) { c.Weights[0].Owner = "eyes" },
		"not valid UTF-8":         func(c *Contents) { c.Weights[1].Args = []string{"\xff"} },
		"the manifest would take": func(c *Contents) { c.Weights[1].Args = []string{strings.Repeat("a", maxIndexBytes)} },
		`"models" cannot be`:      func(c *Contents) { c.Files["models"] = nil },
		`talk/model.gguf" cannot`: func(c *Contents) { c.Files["models/talk/model.gguf"] = nil },
		"too old":                 func(c *Contents) { c.Runtimes[0] = firstRelease() },
	} {
		c := team(nil)
		change(&c)
		if err := Create(t.Context(), filepath.Join(t.TempDir(), "team.bin"), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEveryWeightFileGoesBesideALargeWindowsBundle(t *testing.T) {
	defer func(limit int64) { windowsLimit = limit }(windowsLimit)
	windowsLimit = 1
	forWindows := func() Contents {
		c := team(nil)
		c.Runtimes[0].Target = "windows/amd64"
		return c
	}
	failing, folder := forWindows(), t.TempDir()
	failing.Weights[2].Content = modelFunc(func(io.Writer) (int64, error) { return 0, io.ErrUnexpectedEOF })
	err := Create(t.Context(), filepath.Join(folder, "team.exe"), failing)
	if left, _ := os.ReadDir(folder); err == nil || len(left) > 0 {
		t.Errorf("%v left %v", err, left)
	}

	path, _ := create(t, forWindows())
	b, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	checkTeam(t, b, nil)
	last := b.Weights[2].File
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 4 || b.WeightsFile != b.Weights[1].File {
		t.Errorf("the folder holds %v, and the first model is in %s", files, b.WeightsFile)
	}
	b.Close()
	if err := os.WriteFile(last, []byte("GGUF Vectors"), 0o600); err != nil {
		t.Fatal(err)
	}
	if b, err = Open(path); err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if err := b.Verify(t.Context(), nil); err == nil || !strings.Contains(err.Error(), last) {
		t.Errorf("a changed side file: %v", err)
	}
}

func TestDefaults(t *testing.T) {
	c := smallest(nil)
	c.Args, c.Files = []string{"-n", "3"}, map[string][]byte{"system-prompt.txt": []byte("Be brief."), "chat-template.jinja": []byte("{{ 1 }}")}
	_, data := create(t, c)
	b, err := parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := b.Defaults(); err != nil || !slices.Equal(got, []string{"--system-prompt", "Be brief.", "--chat-template", "{{ 1 }}", "-n", "3"}) {
		t.Errorf("%q, %v", got, err)
	}
}
