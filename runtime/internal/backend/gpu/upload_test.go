//go:build unix

package gpu

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/mmap"
)

// A streamed part reads the file for as long as the model runs.
func TestUploadingFromAFileThatWasCutIsAnError(t *testing.T) {
	path, weights := filepath.Join(t.TempDir(), "weights"), bytes.Repeat([]byte("weights"), 300_001)
	must(0, os.WriteFile(path, weights, 0o600))(t)
	mapping := must(mmap.Open(path))(t)
	defer mapping.Close()
	pinned := make([]byte, len(weights))
	if err := copyInParallel(pinned, mapping.Data); err != nil || !bytes.Equal(pinned, weights) {
		t.Fatalf("the copy differs: %v", err)
	}
	must(0, os.Truncate(path, 1))(t)
	if err := copyInParallel(pinned, mapping.Data); err == nil || !strings.Contains(err.Error(), "was changed while in use") {
		t.Errorf("got %v", err)
	}
}
