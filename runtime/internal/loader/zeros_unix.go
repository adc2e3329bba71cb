//go:build unix

package loader

import "golang.org/x/sys/unix"

// zeros returns read-only zeros that cost address space but no memory.
func zeros(size int) (data []byte, release func(), err error) {
	data, err = unix.Mmap(-1, 0, size, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE)
	return data, func() { _ = unix.Munmap(data) }, err
}
