package jit

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// copies stay open: the loader knows a library by its path, so the number of one
// copy's descriptor must never come to mean another.
var copies struct {
	sync.Mutex
	files []*os.File
}

func executablePath(file *os.File) (string, error) {
	var mount unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &mount); err != nil || mount.Flags&unix.ST_NOEXEC == 0 {
		return file.Name(), nil
	}
	fd, err := unix.MemfdCreate("mkbundle-kernels", unix.MFD_CLOEXEC)
	if err != nil {
		return "", fmt.Errorf("%s is on a noexec mount, and a copy in memory failed: %w; name another folder with --cache-dir", file.Name(), err)
	}
	memory := os.NewFile(uintptr(fd), fmt.Sprint("/proc/self/fd/", fd))
	if _, err := io.Copy(memory, file); err != nil {
		memory.Close()
		return "", err
	}
	copies.Lock()
	defer copies.Unlock()
	copies.files = append(copies.files, memory)
	return memory.Name(), nil
}
