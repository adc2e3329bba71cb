package stamp

import (
	"bytes"
	"os"
	"testing"
)

func TestMarkerOccursOnceInARealExecutable(t *testing.T) {
	path, _ := os.Executable()
	data, err := os.ReadFile(path)
	if count := bytes.Count(data, Blank()); count != 1 || Present() {
		t.Fatalf("%d markers, error %v", count, err)
	}
	if end, found := Read(bytes.Join(With(data, 1<<40), nil)); end != 1<<40 || !found {
		t.Errorf("read back %d", end)
	}
}
