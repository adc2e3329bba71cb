//go:build full

package bundler

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// unzip also exits with a failure for mere warnings.
func unzip(t *testing.T, arguments ...string) string {
	t.Helper()
	output, err := exec.Command("unzip", arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("unzip %q: %v\n%s", arguments, err, output)
	}
	return string(output)
}

func TestUnzipReadsBundles(t *testing.T) {
	portable := contents()
	portable.Runtimes = append(portable.Runtimes, runtimeFor("darwin/arm64"))
	portable.Key, _ = keyPair(1)
	for _, c := range []Contents{contents(), portable} {
		path, _ := create(t, c)
		if unzip(t, "-t", path); unzip(t, "-p", path, modelName) != string(weights) {
			t.Error("unzip -p gave other weights")
		}
	}
	path, _ := create(t, team(nil))
	if unzip(t, "-t", path); unzip(t, "-p", path, "models/vectors/model.gguf") != "GGUF vectors" {
		t.Error("unzip -p gave other weights of a named model")
	}
}

// The weights are a hole in the file, and are not read: that would take a minute,
// and their headers have the same form at every size.
func TestUnzipReadsPast4GiB(t *testing.T) {
	c := contents()
	c.ModelSize = 5_000_000_000
	l, err := newLayout(c)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "model.bin")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	l.slots[0].digest.Size = c.ModelSize
	if err := errors.Join(l.writeStart(file), l.writeRest(file)); err != nil {
		t.Fatal(err)
	}
	const kernel = "kernels/cuda/main.cu"
	unzip(t, "-t", path, "-x", modelName)
	if listing := unzip(t, "-l", path); !strings.Contains(listing, "5000000000 ") || unzip(t, "-p", path, kernel) != string(c.Files[kernel]) {
		t.Errorf("a member changed, or a size in:\n%s", listing)
	}
	b, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if err := b.verifyFrame(); err != nil || int64(len(b.Model)) != c.ModelSize {
		t.Errorf("the model has %d bytes; %v", len(b.Model), err)
	}
}
