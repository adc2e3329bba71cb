//go:build !windows

package cpu

func commitMemory([]byte) error { return nil }
