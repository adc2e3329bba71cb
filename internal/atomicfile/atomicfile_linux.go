package atomicfile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// reserve fails only for lack of room: not every file system can reserve.
func reserve(file *os.File, size int64) error {
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); isFull(err) {
		return &fs.PathError{Op: "reserve", Path: file.Name(), Err: err}
	}
	return nil
}

// createUnnamed returns a file that link will give the path, or nil on a system
// that cannot do both.
func createUnnamed(path string, mode fs.FileMode) *os.File {
	descriptor, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(descriptor), path)
	if _, err := os.Stat(procPath(file)); err != nil {
		file.Close()
		return nil
	}
	return file
}

func link(file *os.File) error {
	if err := unix.Linkat(unix.AT_FDCWD, procPath(file), unix.AT_FDCWD, file.Name(), unix.AT_SYMLINK_FOLLOW); err != nil {
		return &fs.PathError{Op: "link", Path: file.Name(), Err: err}
	}
	return nil
}

func procPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }
