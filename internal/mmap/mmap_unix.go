//go:build unix

package mmap

import (
	"os"

	"golang.org/x/sys/unix"
)

func mapFile(file *os.File, size int) ([]byte, error) {
	return unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
}

func unmap(data []byte) error { return unix.Munmap(data) }

func evict(pages []byte) {
	_ = unix.Madvise(pages, unix.MADV_DONTNEED) // Only advice.
}

// duplicate returns a descriptor that stays with the file whatever becomes of its name, or nil.
func duplicate(file *os.File) *os.File {
	descriptor, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(descriptor), file.Name())
}
