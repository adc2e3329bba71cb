package atomicfile

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// reserve fails only for lack of room: not every file system can reserve.
func reserve(file *os.File, size int64) error {
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); isFull(err) {
		return &fs.PathError{Op: "reserve", Path: file.Name(), Err: err}
	}
	return nil
}
