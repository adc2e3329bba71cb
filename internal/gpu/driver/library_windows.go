package driver

import "golang.org/x/sys/windows"

const cudaLibrary = "nvcuda.dll"

// loadLibrary never looks in the current folder.
func loadLibrary(name string) (uintptr, error) {
	handle, err := windows.LoadLibraryEx(name, 0, windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	return uintptr(handle), err
}

func findSymbol(handle uintptr, name string) uintptr {
	address, _ := windows.GetProcAddress(windows.Handle(handle), name) // zero says it all
	return address
}
