// Package editor reads a message from a terminal, with editing, history and
// completion. It works in grapheme clusters and display widths, and holds a
// pasted text of many lines as one message.
//
// No library will do. Each owns the terminal only while it reads a line, and a chat
// must also hold back, unechoed and whole, what is pasted while a reply streams. Beyond
// that, x/term, liner and chzyer/readline edit a single line, and reeflective/readline
// has no read that a context can end.
package editor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/tui/style"
)

// ErrInterrupted is what Ctrl-C gives on an empty line.
var ErrInterrupted = errors.New("interrupted")

// An Editor has the terminal from the first Edit until Close. Between two calls of Edit
// the terminal prints and sends signals as usual, and keys wait unseen.
type Editor struct {
	// Complete returns the candidates for text[start:], where text ends at the cursor.
	Complete func(text string) (start int, candidates []string)
	// Unfinished reports that Enter starts a new line of this text.
	Unfinished func(text string) bool

	input   *os.File
	source  *source
	keys    *bufio.Reader
	screen  screen
	buffer  buffer
	history history
	// original has the modes that Close restores, while the editor has the terminal.
	original *term.State
}

// New returns an editor that reads one terminal and draws on another, usually the same.
func New(input *os.File, output io.Writer, prompt style.Style) *Editor {
	return &Editor{input: input, screen: screen{output: output, prompt: prompt, size: func() (int, int) { return terminal.Size(output) }}}
}

// Edit returns the next message, which starts as draft, or io.EOF for Ctrl-D.
func (e *Editor) Edit(ctx context.Context, draft string) (string, error) {
	if err := e.takeTerminal(); err != nil {
		return "", err
	}
	if e.source == nil {
		e.source = newSource(e.input, hasInput(e.input))
		e.keys = bufio.NewReader(e.source)
	}
	e.source.ctx = ctx
	e.source.busy.Store(false)
	defer allowSignals(e.input)
	defer e.source.busy.Store(true)
	return e.edit(draft)
}

func (e *Editor) takeTerminal() error {
	state, err := term.MakeRaw(int(e.input.Fd()))
	if err != nil {
		return fmt.Errorf("cannot set up the terminal: %w", err)
	}
	e.original = cmp.Or(e.original, state)
	e.screen.write(markPastes)
	return nil
}

// Close leaves the terminal as it was found.
func (e *Editor) Close() {
	if e.original != nil {
		e.screen.write(unmarkPastes)
		_ = term.Restore(int(e.input.Fd()), e.original) // It fails only if the terminal is gone.
		e.original = nil
	}
}

func (e *Editor) edit(draft string) (string, error) {
	e.buffer = buffer{killed: e.buffer.killed}
	e.buffer.insert(draft)
	e.history.begin()
	for {
		if e.keys.Buffered() == 0 && (e.source == nil || !e.source.waiting()) {
			e.screen.draw(e.buffer)
		}
		k, err := readKey(e.keys)
		if err == nil && k.name == enter && !e.Unfinished(e.buffer.text) {
			e.screen.leave(e.buffer)
			e.history.add(e.buffer.text)
			return e.buffer.text, nil
		}
		if err == nil {
			err = e.press(k)
		}
		if err != nil {
			e.screen.leave(e.buffer)
			return "", err
		}
	}
}

func (e *Editor) press(k key) error {
	b := &e.buffer
	switch k.name {
	case typed:
		b.insert(k.text)
	case enter, newLine:
		b.insert("\n")
	case left:
		b.cursor = b.previous()
	case right:
		b.cursor = b.next()
	case wordLeft:
		b.cursor = b.wordStart()
	case wordRight:
		b.cursor = b.wordEnd()
	case home:
		b.cursor = b.lineStart()
	case end:
		b.cursor = b.lineEnd()
	case up, down:
		e.moveVertically(k.name == up)
	case backspace:
		b.delete(b.previous(), b.cursor)
	case endOfInput:
		if b.text == "" {
			return io.EOF
		}
		fallthrough
	case deleteNext:
		b.delete(b.cursor, b.next())
	case killWord:
		b.kill(b.wordStart(), b.cursor)
	case killToStart:
		b.kill(b.lineStart(), b.cursor)
	case killToEnd:
		b.kill(b.cursor, b.lineEnd())
	case yank:
		b.insert(b.killed)
	case interrupt:
		if b.text == "" {
			return ErrInterrupted
		}
		b.kill(0, len(b.text))
	case tab:
		e.complete()
	case clearScreen:
		e.screen.clear()
	case suspend:
		e.screen.leave(*b)
		e.Close()
		stopProcess()
		return e.takeTerminal()
	}
	return nil
}

// moveVertically moves by a row, and past the first or last into the history.
func (e *Editor) moveVertically(upward bool) {
	step := 1
	if upward {
		step = -1
	}
	if cursor, ok := e.screen.layout(e.buffer).neighbour(step); ok {
		e.buffer.cursor = cursor
	} else if text, ok := e.history.move(step, e.buffer.text); ok {
		e.buffer.text, e.buffer.cursor = text, len(text)
	}
}

// complete inserts what all candidates begin with, or else lists them.
func (e *Editor) complete() {
	b := &e.buffer
	start, candidates := e.Complete(b.text[:b.cursor])
	if len(candidates) == 0 {
		if !strings.HasPrefix(b.text, "/") {
			b.insert("\t")
		}
		return
	}
	common := candidates[0]
	for _, candidate := range candidates {
		for !strings.HasPrefix(candidate, common) {
			common = common[:len(common)-1]
		}
	}
	if common = strings.ToValidUTF8(common, ""); len(common) > b.cursor-start {
		b.delete(start, b.cursor)
		b.insert(common)
		return
	}
	e.screen.leave(*b)
	e.screen.write(printable(strings.Join(candidates, " ")) + "\r\n")
}
