//go:build unix

package pool

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"mkbundle/internal/mmap"
)

type reading struct {
	data []byte
	sum  atomic.Int64
}

func (r *reading) Run(task, _ int) { r.sum.Add(int64(r.data[task*len(r.data)/64]) + 1) }

func TestAFaultFailsTheJobAndSparesThePool(t *testing.T) {
	p := New(4, nil)
	defer p.Close()
	path := filepath.Join(t.TempDir(), "weights")
	for range 50 {
		if err := os.WriteFile(path, make([]byte, 1<<18), 0o600); err != nil {
			t.Fatal(err)
		}
		m, err := mmap.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		err = mmap.Use(m.Data, func() error {
			if err := os.Truncate(path, 1<<16); err != nil {
				t.Error(err)
			}
			p.Run(&reading{data: m.Data}, 64)
			t.Error("the job ended as if nothing had happened")
			return nil
		})
		sound := &reading{data: make([]byte, 64)}
		if p.Run(sound, 64); err == nil || sound.sum.Load() != 64 || m.Close() != nil {
			t.Fatalf("got %v, and then %d of 64 tasks", err, sound.sum.Load())
		}
	}
}
