//go:build unix && !linux

package cpu

import "golang.org/x/sys/unix"

func mapMemory(size int, _ density) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func unmapMemory(memory []byte) error { return unix.Munmap(memory) }
