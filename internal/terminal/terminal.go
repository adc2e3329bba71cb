// Package terminal decides whether a stream is a terminal, and what it can show.
package terminal

import (
	"os"

	"golang.org/x/term"
)

// Is reports whether a reader or a writer is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// CanDraw reports whether a writer is a terminal that obeys escape sequences.
func CanDraw(stream any) bool {
	return Is(stream) && os.Getenv("TERM") != "dumb" && enableEscapes(stream.(*os.File))
}

// HasColour is CanDraw, unless NO_COLOR is set.
func HasColour(stream any) bool { return os.Getenv("NO_COLOR") == "" && CanDraw(stream) }

// Size returns a terminal's columns and rows, or the usual ones if it does not know.
func Size(stream any) (columns, rows int) {
	if file, ok := stream.(*os.File); ok {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns >= 8 && rows >= 2 {
			return columns, rows
		}
	}
	return 80, 24
}
