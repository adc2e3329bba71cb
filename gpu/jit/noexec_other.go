//go:build !linux

package jit

import "os"

func executablePath(file *os.File) (string, error) { return file.Name(), nil }
