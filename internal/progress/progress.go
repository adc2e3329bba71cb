// Package progress shows how far a long transfer has come.
package progress

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"

	"mkbundle/internal/terminal"
	"mkbundle/internal/units"
)

// leastBytes is the smallest transfer that takes long enough to mention.
const leastBytes = 16 << 20

// Start begins a display that advances with the bytes written to it, from done
// to total. A terminal gets a bar, which Close erases; a log gets one line.
func Start(w io.Writer, label string, done, total int64) io.WriteCloser {
	if total < leastBytes {
		return silent{}
	}
	label = Printable(label)
	if !terminal.CanDraw(w) {
		if done > 0 {
			fmt.Fprintf(w, "%s (%s, resuming at %s)\n", label, units.Bytes(total), units.Bytes(done))
		} else {
			fmt.Fprintf(w, "%s (%s)\n", label, units.Bytes(total))
		}
		return silent{}
	}
	if done > 0 {
		label += " (resumed)"
	}
	// The bar covers only what is left, which keeps its rate and estimate true.
	return bar{progressbar.NewOptions64(max(total-done, 1),
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(shorten(label)),
		progressbar.OptionSetWidth(10),
		progressbar.OptionShowBytes(true),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true),
	)}
}

// shorten keeps the line within 80 columns: one that wraps cannot be redrawn.
func shorten(label string) string {
	const longest = 22
	if characters := []rune(label); len(characters) > longest {
		return string(characters[:longest-1]) + "…"
	}
	return label
}

// Printable keeps text from a file or a server on one line, and from steering
// the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

type bar struct{ display *progressbar.ProgressBar }

func (b bar) Write(data []byte) (int, error) {
	_ = b.display.Add(len(data)) // A broken terminal must not stop the transfer.
	return len(data), nil
}

func (b bar) Close() error { return b.display.Clear() }

type silent struct{}

func (silent) Write(data []byte) (int, error) { return len(data), nil }
func (silent) Close() error                   { return nil }
