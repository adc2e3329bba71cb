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
	blank, _ := Read(data)
	data[blank.EndAt+5] = 1
	if mark, found := Read(data); mark.End != 1<<40 || mark.Format != Format || !found {
		t.Errorf("read back %+v", mark)
	}
}
