package mmap

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func mapBytes(t *testing.T, content []byte) *Mapping {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	mapping, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { mapping.Close() })
	return mapping
}

func TestOpenAndClose(t *testing.T) {
	for _, content := range []string{"", "weights"} {
		mapping := mapBytes(t, []byte(content))
		if string(mapping.Data) != content {
			t.Errorf("got %q, want %q", mapping.Data, content)
		}
		if first, second := mapping.Close(), mapping.Close(); first != nil || second != nil {
			t.Errorf("closing twice: %v, %v", first, second)
		}
	}
	if _, err := Open(t.TempDir()); err == nil {
		t.Error("a folder was mapped")
	}
}

func TestEvictChangesNoData(t *testing.T) {
	want := bytes.Repeat([]byte("weights"), 1<<16)
	for name, data := range map[string][]byte{"mapped": mapBytes(t, want).Data, "heap": bytes.Clone(want)} {
		for _, part := range [][]byte{data, data[5 : len(data)-5], data[:3], data[len(data):], nil} {
			if Evict(part); !bytes.Equal(data, want) {
				t.Fatalf("evicting %d %s bytes changed them", len(part), name)
			}
		}
	}
}
