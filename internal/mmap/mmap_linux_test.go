package mmap

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

func residentKiB(t *testing.T, data []byte) (size int) {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	_, entry, _ := strings.Cut(string(maps), fmt.Sprintf("%x-", address(data)))
	_, entry, _ = strings.Cut(entry, "Rss:")
	if _, err := fmt.Sscan(entry, &size); err != nil {
		t.Fatal(err)
	}
	return size
}

func TestEvictFreesPages(t *testing.T) {
	data := mapBytes(t, make([]byte, 4<<20)).Data
	if bytes.IndexByte(data, 1) >= 0 || residentKiB(t, data) == 0 {
		t.Fatal("reading left nothing resident")
	}
	Evict(data)
	if size := residentKiB(t, data); size != 0 {
		t.Errorf("%d KiB are still resident", size)
	}
}
