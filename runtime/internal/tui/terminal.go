package tui

import (
	"io"
	"os"

	"golang.org/x/term"

	"mkbundle/runtime/internal/tui/style"
)

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// screenOf returns a stream if it is a terminal that obeys escape sequences, or else nil.
func screenOf(stream io.Writer) *os.File {
	file, _ := stream.(*os.File)
	if !IsTerminal(stream) || os.Getenv("TERM") == "dumb" || !enableEscapes(file) {
		return nil
	}
	return file
}

func hasColour(stream io.Writer) bool { return os.Getenv("NO_COLOR") == "" && screenOf(stream) != nil }

// styleFor returns a style if a stream may show it, or else the plain one.
func styleFor(stream io.Writer, s style.Style) style.Style {
	if !hasColour(stream) {
		return style.Plain
	}
	return s
}
