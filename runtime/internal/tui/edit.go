package tui

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"

	"mkbundle/internal/terminal"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/tui/editor"
)

// A confined process starts no program, so these commands use neither $EDITOR nor a clipboard tool.

// edit replaces the last message, with text or with what the user makes of it, and has it answered anew.
func (c *Chat) edit(ctx context.Context, text string) (err error) {
	if len(c.now.turns) == 0 {
		return errNoTurns
	}
	message := c.now.turns[len(c.now.turns)-1].message
	if text == "" && c.editor == nil {
		return errors.New("/edit needs the new message after it here")
	}
	if text == "" {
		c.notef("Enter sends the message in place of the last one. An empty one changes nothing.")
		if text, err = c.editor.Edit(ctx, message.Content); err != nil && !errors.Is(err, editor.ErrInterrupted) && !errors.Is(err, io.EOF) {
			return err
		}
	}
	if isBlank(text) {
		c.notef("The message stays as it was.")
		return nil
	}
	message.Content = unquote(text)
	return c.turn(ctx, c.now.withoutLast(), message, c.Request)
}

// copyReply asks the terminal to set the clipboard, with the sequence OSC 52. That works over SSH too.
func (c *Chat) copyReply(context.Context, string) error {
	if len(c.now.turns) == 0 {
		return errNoTurns
	}
	if !terminal.CanDraw(c.Notes) {
		return errors.New("/copy needs a terminal; /save writes the conversation to a file")
	}
	text := safe(c.now.turns[len(c.now.turns)-1].reply.Content)
	if text == "" {
		return errors.New("the last reply is empty")
	}
	fmt.Fprintf(c.Notes, "\x1b]52;c;%s\a", base64.StdEncoding.EncodeToString([]byte(text)))
	c.notef("The last reply (%s) is on the clipboard, if your terminal allows that (OSC 52).", units.Bytes(len(text)))
	return nil
}
