package tui

import (
	"io"

	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/tui/style"
)

// styleFor returns a style if a stream may show it, or else the plain one.
func styleFor(stream io.Writer, s style.Style) style.Style {
	if !terminal.HasColour(stream) {
		return style.Plain
	}
	return s
}
