// Package static lets one Linux executable start with no C library, and still
// load a GPU's driver where there is one.
//
// Importing purego makes the linker emit a dynamic program, which does not start
// without glibc's loader. Patch takes the loader's name out of its headers, so
// that the kernel starts it directly, at the entry stub of this package. The stub
// can tell who started it:
//
//   - Started by the kernel, it turns off the Go runtime's hooks into C, and the
//     program runs as a static one. Any call into C would then be fatal, so nothing
//     may import os/user, and the main package must set netdns=go.
//   - Started as an argument of the loader, which is what Restart does, it changes
//     nothing, and the same bytes run as the dynamic program that was linked.
//
// This leans on names inside the Go runtime. Try tells whether a patched program
// works, so that a Go release that changes them costs only the static start.
package static

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
)

// isStatic is set by the entry stub.
var isStatic bool

// errNoC says why this process is still static.
var errNoC = errors.New("this program runs without the system's C library")

// loadedPath is this program's file if the loader started it, or else empty.
var loadedPath string

// Problem returns why the process cannot load a C library, or nil if it can.
func Problem() error {
	if isStatic {
		return errNoC
	}
	return nil
}

// Executable returns the path of this program's file. Unlike os.Executable it
// works after Restart, and without /proc.
func Executable() (string, error) {
	if loadedPath != "" {
		return loadedPath, nil
	}
	if path, err := os.Executable(); err == nil {
		return path, nil
	}
	path, err := exec.LookPath(os.Args[0])
	if errors.Is(err, exec.ErrDot) {
		err = nil // The shell has made that choice already.
	}
	return path, err
}

// Command returns a command that starts this program again, in the same way.
func Command() *exec.Cmd {
	if loadedPath != "" {
		return underLoader(loadedPath)
	}
	// This name holds even after the file was replaced.
	const link = "/proc/self/exe"
	if _, err := os.Stat(link); err == nil && runtime.GOOS == "linux" {
		return exec.Command(link)
	}
	path, _ := Executable() // starting "" fails
	return exec.Command(path)
}
