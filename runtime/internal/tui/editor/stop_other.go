//go:build !unix

package editor

// stopProcess does nothing on a system without job control.
func stopProcess() {}
