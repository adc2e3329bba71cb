package cpu

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func mapMemory(size int, d density) ([]byte, error) {
	kind := uint32(windows.MEM_RESERVE)
	if d != sparse {
		kind |= windows.MEM_COMMIT
	}
	address, err := windows.VirtualAlloc(0, uintptr(size), kind, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size), nil
}

// commitMemory makes a part of a sparse mapping usable.
func commitMemory(memory []byte) error {
	if len(memory) == 0 {
		return nil
	}
	_, err := windows.VirtualAlloc(uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), windows.MEM_COMMIT, windows.PAGE_READWRITE)
	return err
}

func unmapMemory(memory []byte) error {
	return windows.VirtualFree(uintptr(unsafe.Pointer(&memory[0])), 0, windows.MEM_RELEASE)
}
