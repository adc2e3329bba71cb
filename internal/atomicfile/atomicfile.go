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
	file, _, err := createBeside(path, 0o600)
	if err != nil {
		return err
	}
	file.Close()
	return os.Remove(file.Name())
}

// Write has fill write a temporary file beside path, syncs it and renames it.
// On any error, or if ctx ends, whatever was at path stays as it was. Room for
// leastSize bytes is claimed first, so that a full disk fails at once.
func Write(ctx context.Context, path string, mode fs.FileMode, leastSize int64, fill func(*os.File) error) error {
	file, target, err := createBeside(path, mode)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	steps := []func() error{
		func() error { return reserve(file, leastSize) },
		func() error { return fill(file) },
		file.Sync,
		file.Close,
		func() error { return os.Rename(file.Name(), target) },
	}
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return explain(err, file.Name(), path, leastSize)
		}
	}
	return nil
}

// createBeside returns a new hidden file, and the name it is to get: that of
// path, or of the file that path links to.
func createBeside(path string, mode fs.FileMode) (file *os.File, target string, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("cannot write %s: it is a folder or a device; name a file", path)
	}
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	temporary := filepath.Join(filepath.Dir(target), ".mkbundle-"+rand.Text()[:8]+".tmp")
	file, err = os.OpenFile(temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", fmt.Errorf("cannot write %s: the folder %s does not exist", path, filepath.Dir(target))
	}
	return file, target, explain(err, temporary, path, 0)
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
