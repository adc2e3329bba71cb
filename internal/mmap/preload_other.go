//go:build !linux

package mmap

import (
	"os"
	"runtime"
)

// preload touches the pages in order, which lets the system read ahead.
func preload(pages []byte) {
	var sum byte
	for at := 0; at < len(pages); at += os.Getpagesize() {
		sum += pages[at]
	}
	runtime.KeepAlive(sum)
}
