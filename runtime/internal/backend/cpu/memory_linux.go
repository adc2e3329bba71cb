package cpu

import "golang.org/x/sys/unix"

func mapMemory(size int, d density) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	advice := unix.MADV_NOHUGEPAGE
	if d == dense {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(memory, advice) // a kernel without huge pages refuses both
	return memory, nil
}

func unmapMemory(memory []byte) error { return unix.Munmap(memory) }
