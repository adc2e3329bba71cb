// Package atomicfile writes large files so that they appear whole or not at all.
package atomicfile

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"mkbundle/internal/units"
)

// Check tells early whether Write could create path, and leaves nothing behind.
func Check(path string) error {
	d, err := createBeside(path, 0o600)
	if err != nil {
		return err
	}
	d.discard()
	return nil
}

// Write has fill write a temporary file beside path, syncs it and renames it.
// On any error, or if ctx ends, whatever was at path stays as it was. Room for
// leastSize bytes is claimed first, so that a full disk fails at once.
func Write(ctx context.Context, path string, mode fs.FileMode, leastSize int64, fill func(*os.File) error) error {
	return WriteBeside(ctx, path, mode, leastSize, func(file *os.File) (string, error) { return "", fill(file) })
}

// WriteBeside is Write for a file whose name depends on its content. It goes
// into the folder of path, under the name that fill returns unless that is empty.
func WriteBeside(ctx context.Context, path string, mode fs.FileMode, leastSize int64, fill func(*os.File) (string, error)) error {
	d, err := createBeside(path, mode)
	if err != nil {
		return err
	}
	defer d.discard()
	steps := []func() error{
		func() error { return reserve(d.File, leastSize) },
		func() error {
			name, err := fill(d.File)
			if name != "" {
				d.target = filepath.Join(filepath.Dir(d.target), name)
			}
			return err
		},
		d.Sync,
		d.publish,
	}
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return explain(err, d.Name(), path, leastSize)
		}
	}
	return nil
}

// A draft is a file that is being written.
type draft struct {
	*os.File
	target string
	// An unnamed draft is in no folder yet, so not even SIGKILL can leave it behind.
	unnamed bool
}

// createBeside returns a draft of path, or of the file that path links to.
func createBeside(path string, mode fs.FileMode) (*draft, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %s: it is a folder or a device; name a file", path)
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	temporary := filepath.Join(filepath.Dir(target), ".mkbundle-"+rand.Text()[:8]+".tmp")
	if file := createUnnamed(temporary, mode); file != nil {
		return &draft{file, target, true}, nil
	}
	file, err := os.OpenFile(temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot write %s: the folder %s does not exist", path, filepath.Dir(target))
	} else if err != nil {
		return nil, explain(err, temporary, path, 0)
	}
	return &draft{file, target, false}, nil
}

func (d *draft) publish() error {
	if d.unnamed {
		if err := link(d.File); err != nil {
			return err
		}
	}
	if err := d.Close(); err != nil {
		return err
	}
	return os.Rename(d.Name(), d.target)
}

func (d *draft) discard() {
	d.Close()
	os.Remove(d.Name())
}

// explain words an error about the temporary file as one about path, which is
// the only name that the user knows. Other errors pass unchanged.
func explain(err error, temporary, path string, size int64) error {
	var cause error
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == temporary {
		cause = failure.Err
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok && failure.Old == temporary {
		cause = failure.Err
	} else {
		return err
	}
	if size > 0 && isFull(cause) {
		return fmt.Errorf("cannot write %s: %w; it needs %s, so make room or write to another disk", path, cause, units.Bytes(size))
	}
	return fmt.Errorf("cannot write %s: %w", path, cause)
}

func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}
