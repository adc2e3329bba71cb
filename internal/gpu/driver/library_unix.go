//go:build !windows

package driver

import (
	"github.com/ebitengine/purego"

	"mkbundle/internal/static"
)

const cudaLibrary = "libcuda.so.1"

func loadLibrary(name string) (uintptr, error) {
	if err := static.Problem(); err != nil {
		return 0, err
	}
	return purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func findSymbol(handle uintptr, name string) uintptr {
	address, _ := purego.Dlsym(handle, name) // zero says it all
	return address
}
