//go:build !linux || !(amd64 || arm64)

package static

func entryAddress() uintptr { return 0 }
