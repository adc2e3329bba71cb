package tui

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
)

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
