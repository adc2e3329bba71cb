package mmap

import (
	"bytes"
	"os"
	"testing"
)

func TestSpilledDataSurvivesEvictionAndLeavesNoFile(t *testing.T) {
	folder := t.TempDir()
	data := bytes.Repeat([]byte("spill"), 1<<18)
	for _, temporary := range []string{folder, folder + "/absent"} {
		t.Setenv("TMPDIR", temporary)
		spilled := Spill(data)
		Evict(spilled)
		if left, _ := os.ReadDir(folder); !bytes.Equal(spilled, data) || len(left) > 0 {
			t.Errorf("in %s the data changed, or %v is left", temporary, left)
		}
	}
}
