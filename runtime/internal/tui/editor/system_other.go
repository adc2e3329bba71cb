//go:build !unix && !windows

package editor

import "os"

func hasInput(*os.File) bool { return false }

func isKeyPress(error) bool { return false }

func allowSignals(*os.File) {}

func stopProcess() {}
