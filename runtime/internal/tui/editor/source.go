package editor

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"
	"unicode"
)

const (
	// burstGap is the silence that ends a burst of input. Keys that are typed come further apart.
	// A long paste comes in pieces, which a busy machine delays.
	burstGap, longBurstGap = 25 * time.Millisecond, 250 * time.Millisecond
	// pasteBytes is more than a slow connection gathers of typed keys.
	pasteBytes = 128
	// heldBursts is how many keys and pastes can wait for the next prompt. More wait in the terminal.
	heldBursts = 4096
)

// A source reads a terminal all the time, so that Ctrl-C never waits behind a long paste.
// Where the terminal does not mark a paste, the source does, by how fast it comes.
type source struct {
	bursts chan []byte
	err    error // why bursts is closed
	// busy is set while there is no prompt.
	busy atomic.Bool

	ctx  context.Context // of the Read in progress
	rest []byte
}

// newSource starts goroutines that end with the input. A read from a terminal cannot be cancelled.
// typedAhead says that input from before raw mode is waiting.
func newSource(input io.Reader, typedAhead bool) *source {
	s, chunks := &source{bursts: make(chan []byte, heldBursts)}, make(chan []byte, 16)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 16<<10); s.err == nil; typedAhead = false {
			n, err := input.Read(buffer)
			chunk := slices.Clone(buffer[:n])
			// Linux delivers a Ctrl-D from before raw mode as a zero. Later, a zero is Ctrl-Space.
			if typedAhead {
				chunk = bytes.ReplaceAll(chunk, []byte{0}, []byte(control('D')))
			}
			if n > 0 {
				chunks <- chunk
			}
			if !isKeyPress(err) {
				s.err = err
			}
		}
	}()
	go s.gather(chunks)
	return s
}

func (s *source) gather(chunks <-chan []byte) {
	defer close(s.bursts)
	var marked bool // within a paste that the terminal has marked
	var tail []byte // may hold the start of a mark
	for burst := range chunks {
		busy := s.busy.Load()
		if !marked && (busy || len(burst) >= pasteBytes) && !bytes.ContainsRune(burst, escape) {
			burst = untilSilence(burst, chunks)
		}
		seen := append(tail, burst...)
		if start, end := bytes.LastIndex(seen, []byte(pasteStart)), bytes.LastIndex(seen, []byte(pasteEnd)); start != end {
			marked = start > end
		} else if !marked && isPaste(burst, busy) {
			text, sent := bytes.CutSuffix(burst, []byte("\r"))
			if burst = slices.Concat([]byte(pasteStart), text, []byte(pasteEnd)); sent {
				burst = append(burst, '\r')
			}
		}
		tail = slices.Clone(seen[max(0, len(seen)-len(pasteEnd)+1):])
		s.bursts <- burst
	}
}

func untilSilence(burst []byte, chunks <-chan []byte) []byte {
	for gap := burstGap; ; {
		if len(burst) >= 1<<10 {
			gap = longBurstGap
		}
		select {
		case more, open := <-chunks:
			if burst = append(burst, more...); !open {
				return burst
			}
		case <-time.After(gap):
			return burst
		}
	}
}

// isPaste takes a few short lines at a prompt for keys, as a script or a slow connection sends them.
// During a reply nobody would see them run.
func isPaste(burst []byte, busy bool) bool {
	isKey := func(r rune) bool { return r < 0x80 && unicode.IsControl(r) && !unicode.IsSpace(r) }
	hasLines := bytes.ContainsAny(bytes.TrimRight(burst, "\r\n"), "\r\n")
	return (len(burst) >= pasteBytes || busy && hasLines) && !bytes.ContainsFunc(burst, isKey)
}

func (s *source) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		select {
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		case burst, open := <-s.bursts:
			if s.rest = burst; !open {
				return 0, s.err
			}
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

// waiting reports whether a Read would return at once.
func (s *source) waiting() bool { return len(s.rest) > 0 || len(s.bursts) > 0 }
