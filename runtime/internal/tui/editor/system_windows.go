package editor

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/windows"
)

func hasInput(*os.File) bool { return false }

// isKeyPress recognizes Ctrl-Z, which Go reports as the end of a console's input, and the
// Ctrl-C that cuts a read short. A console that is gone gives another error.
func isKeyPress(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, windows.ERROR_OPERATION_ABORTED)
}

// allowSignals lets Ctrl-C interrupt the process from a console in raw mode.
func allowSignals(file *os.File) {
	var mode uint32
	if console := windows.Handle(file.Fd()); windows.GetConsoleMode(console, &mode) == nil {
		_ = windows.SetConsoleMode(console, mode|windows.ENABLE_PROCESSED_INPUT) // It fails only if the console is gone.
	}
}

// stopProcess does nothing on a system without job control.
func stopProcess() {}
