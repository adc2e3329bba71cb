//go:build unix

package mmap

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestUseNoticesChanges(t *testing.T) {
	content := bytes.Repeat([]byte{1}, 1<<17)
	for name, c := range map[string]struct {
		change func(path string) error
		voids  bool
	}{
		"cut":          {func(path string) error { return os.Truncate(path, 10) }, true},
		"overwritten":  {func(path string) error { return os.WriteFile(path, make([]byte, len(content)), 0o600) }, true},
		"removed":      {os.Remove, false},
		"made private": {func(path string) error { return os.Chmod(path, 0o400) }, false},
		"replaced": {func(path string) error {
			return errors.Join(os.WriteFile(path+".new", nil, 0o600), os.Rename(path+".new", path))
		}, false},
	} {
		path := filepath.Join(t.TempDir(), "weights")
		if err := errors.Join(os.WriteFile(path, content, 0o600), os.Chtimes(path, time.Time{}, time.Unix(1e9, 0))); err != nil {
			t.Fatal(err)
		}
		m, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		ones := 0
		during := Use(m.Data[100:], func() error {
			err := c.change(path)
			ones = bytes.Count(m.Data, []byte{1})
			return err
		})
		for _, err := range []error{during, Use(m.Data, func() error { return nil })} {
			if c.voids != (err != nil) || c.voids && !strings.Contains(err.Error(), path+" was changed") || !c.voids && ones != len(content) {
				t.Errorf("%s: read %d ones, and got %v", name, ones, err)
			}
		}
	}
}
