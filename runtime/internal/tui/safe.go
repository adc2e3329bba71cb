package tui

import (
	"io"
	"strings"
	"unicode"
)

// A Writer passes on text that a terminal will show and not obey. Every escape
// sequence starts with a control character, so it is enough to defuse those,
// however a sequence is split over writes. Each write must be whole UTF-8.
type Writer struct {
	output  io.Writer
	midLine bool
}

// NewWriter returns a Writer that is at the start of a line.
func NewWriter(output io.Writer) *Writer { return &Writer{output: output} }

func (w *Writer) Write(p []byte) (int, error) {
	text := safe(string(p))
	if text == "" {
		return len(p), nil
	}
	w.midLine = !strings.HasSuffix(text, "\n")
	if _, err := io.WriteString(w.output, text); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close finishes the line that has been started, if there is one.
func (w *Writer) Close() error {
	if !w.midLine {
		return nil
	}
	_, err := io.WriteString(w, "\n")
	return err
}

// Line makes any text a single line that is safe to show.
func Line(text string) string {
	return safe(strings.ReplaceAll(text, "\n", "; "))
}

func safe(text string) string { return strings.Map(defuse, text) }

// defuse drops control characters, but for newline and tab. Escape becomes its
// picture, so that the rest of its sequence does not read as stray text.
func defuse(r rune) rune {
	switch {
	case r == '\x1b':
		return '␛'
	case unicode.IsControl(r) && r != '\n' && r != '\t':
		return -1
	}
	return r
}
