package tui

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/tui/editor"
	"mkbundle/runtime/internal/tui/style"
)

// reader returns what reads the next message: a line editor if the terminal can show one.
func (c *Chat) reader(ctx context.Context) func() (string, error) {
	if terminal.Is(c.Input) && terminal.CanDraw(c.Notes) {
		c.editor = editor.New(c.Input.(*os.File), c.Notes, styleFor(c.Notes, style.Bold.With(style.Green)))
		c.editor.Complete, c.editor.Unfinished = c.complete, isUnfinished
		return func() (string, error) { return c.editor.Edit(ctx, "") }
	}
	lines := readLines(ctx, c.Input)
	return func() (string, error) { return c.readPlain(ctx, lines) }
}

// readPlain returns a line, or the lines between triple quotes.
func (c *Chat) readPlain(ctx context.Context, lines <-chan line) (string, error) {
	var text strings.Builder
	for prompt := "> "; ; prompt = "  " {
		if c.Interactive {
			fmt.Fprint(c.Notes, prompt)
		}
		var l line
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-c.Interrupts:
			l.err = editor.ErrInterrupted
		case l = <-lines:
		}
		if l.err != nil && c.Interactive {
			fmt.Fprintln(c.Notes)
		}
		text.WriteString(l.text)
		switch {
		case errors.Is(l.err, io.EOF) && text.Len() > 0 && !c.Interactive:
			return "", errors.New(`the input ended before the closing """`)
		case text.Len() > maxLineBytes:
			return "", fmt.Errorf("a message is longer than the limit of %d MiB", maxLineBytes>>20)
		case l.err != nil || !isUnfinished(text.String()):
			return text.String(), l.err
		}
		text.WriteByte('\n')
	}
}

const quotes = `"""`

var opening = regexp.MustCompile(`^(/(?:system|edit) +)?` + quotes)

// isUnfinished reports whether a text begins with triple quotes, and does not yet end with them.
func isUnfinished(text string) bool {
	open := opening.FindString(text)
	return open != "" && !strings.HasSuffix(strings.TrimRight(text[len(open):], " "), quotes)
}

// unquote returns what stands between triple quotes, or else the text itself.
func unquote(text string) string {
	if !strings.HasPrefix(text, quotes) {
		return text
	}
	return strings.Trim(strings.TrimSuffix(strings.TrimRight(text[len(quotes):], " "), quotes), "\n")
}

func isBlank(text string) bool { return strings.TrimSpace(unquote(text)) == "" }

// maxLineBytes bounds a turn.
const maxLineBytes = 4 << 20

// A line is a line of input without its ending, or the reason why there are no more.
type line struct {
	text string
	err  error
}

// readLines reads in the background, since a read from a terminal or a pipe
// cannot be interrupted. The last line that it sends holds an error or io.EOF.
func readLines(ctx context.Context, input io.Reader) <-chan line {
	lines := make(chan line)
	go func() {
		scanner := bufio.NewScanner(input)
		scanner.Buffer(nil, maxLineBytes)
		for {
			l := nextLine(scanner)
			select {
			case lines <- l:
			case <-ctx.Done():
				return
			}
			if l.err != nil {
				return
			}
		}
	}()
	return lines
}

func nextLine(scanner *bufio.Scanner) line {
	switch {
	case scanner.Scan():
		return line{text: scanner.Text()}
	case scanner.Err() == nil:
		return line{err: io.EOF}
	case errors.Is(scanner.Err(), bufio.ErrTooLong):
		return line{err: fmt.Errorf("a line of input is longer than the limit of %d MiB", maxLineBytes>>20)}
	}
	return line{err: fmt.Errorf("cannot read the input: %w", scanner.Err())}
}
