//go:build !linux

package atomicfile

import "os"

// reserve leaves a full disk to be found by writing.
func reserve(*os.File, int64) error { return nil }
