package mmap

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

func mapFile(file *os.File, size int) ([]byte, error) {
	section, err := windows.CreateFileMapping(windows.Handle(file.Fd()), nil, windows.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = windows.CloseHandle(section) }() // The view keeps the section alive.
	view, err := windows.MapViewOfFile(section, windows.FILE_MAP_READ, 0, 0, uintptr(size))
	if err != nil {
		return nil, err
	}
	// The view is outside Go's heap, so its address is safe to use as a pointer.
	return unsafe.Slice((*byte)(unsafe.Add(nil, view)), size), nil
}

func unmap(data []byte) error { return windows.UnmapViewOfFile(address(data)) }

func evict(pages []byte) {
	// Unlocking pages that are not locked reports an error, and is the
	// documented way to take them out of the working set.
	_ = windows.VirtualUnlock(address(pages), uintptr(len(pages)))
}

// duplicate keeps no handle, which would bar renaming. Windows itself refuses to cut or replace a mapped file.
func duplicate(*os.File) *os.File { return nil }
