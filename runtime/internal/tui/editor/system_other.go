//go:build !unix

package editor

import "os"

func hasInput(*os.File) bool { return false }

// stopProcess does nothing on a system without job control.
func stopProcess() {}
