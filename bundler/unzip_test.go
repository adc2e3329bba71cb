//go:build full

package bundler

import (
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestOtherToolsReadBundles(t *testing.T) {
	for name, size := range map[string]int64{"small": 1 << 20, "past 4 GiB": 4<<30 + 1<<20} {
		t.Run(name, func(t *testing.T) {
			c := contents()
			c.ModelSize, c.Model = size, modelFunc(func(w io.Writer) (int64, error) {
				chunk := []byte(strings.Repeat("weights ", 1<<17))
				for range size >> 20 {
					if _, err := w.Write(chunk); err != nil {
						return 0, err
					}
				}
				return size, nil
			})
			path := filepath.Join(t.TempDir(), "model.bin")
			if err := Create(t.Context(), path, c); err != nil {
				t.Fatal(err)
			}
			// unzip also exits with a failure for mere warnings.
			if output, err := exec.Command("unzip", "-t", path).CombinedOutput(); err != nil {
				t.Errorf("unzip -t: %v\n%s", err, output)
			}
			const kernel = "kernels/cuda/main.cu"
			if output, err := exec.Command("unzip", "-p", path, kernel).Output(); err != nil || string(output) != string(c.Files[kernel]) {
				t.Errorf("unzip -p gave %d bytes, %v", len(output), err)
			}
			b, err := Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer b.Close()
			if int64(len(b.Model)) != size || string(b.Model[size-8:]) != "weights " {
				t.Errorf("the model has %d bytes", len(b.Model))
			}
		})
	}
}
