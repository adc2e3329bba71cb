package mmap

import "golang.org/x/sys/unix"

func preload(pages []byte) {
	if unix.Madvise(pages, unix.MADV_POPULATE_READ) != nil { // Linux before 5.14
		_ = unix.Madvise(pages, unix.MADV_WILLNEED)
	}
}
