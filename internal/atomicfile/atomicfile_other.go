//go:build !linux

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

// reserve leaves a full disk to be found by writing.
func reserve(*os.File, int64) error { return nil }

func createUnnamed(string, fs.FileMode) *os.File { return nil }

func link(*os.File) error { return errors.ErrUnsupported }
