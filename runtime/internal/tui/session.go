package tui

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"mkbundle/internal/atomicfile"
)

// A sessionState is what the file of Chat.Session held when this chat last read or wrote it.
type sessionState struct {
	held conversation
	info fs.FileInfo // nil if there was no file
}

// begin starts the conversation, from the session's file if there is one.
func (c *Chat) begin(ctx context.Context) error {
	c.now, c.known = conversation{system: c.System}, map[string]bool{}
	c.session.held = c.now
	if c.Session == "" {
		return nil
	}
	if err := atomicfile.Check(c.Session); err != nil {
		return err
	}
	c.known[filepath.Clean(c.Session)] = true
	if c.session.info, _ = os.Stat(c.Session); c.session.info == nil || c.session.info.Size() == 0 {
		return nil
	}
	saved, err := c.readSaved(ctx, c.Session)
	if err != nil {
		return err
	}
	if c.ReplaceSystem {
		saved.system = c.System
	}
	if c.now, c.session.held = saved, saved; c.Interactive {
		c.describeLoaded(c.Session)
	}
	return nil
}

// keepSession saves a conversation that has changed, even if the run has been interrupted.
func (c *Chat) keepSession(ctx context.Context) error {
	if c.Session == "" || c.now.equal(c.session.held) {
		return nil
	}
	info, err := os.Stat(c.Session)
	if old := c.session.info; err == nil && (old == nil || info.Size() != old.Size() || !info.ModTime().Equal(old.ModTime())) {
		err = errors.New("another chat or program has changed it; /load takes its turns, and /save keeps these in another file")
	} else {
		err = c.writeSaved(context.WithoutCancel(ctx), c.Session)
	}
	if err != nil {
		return fmt.Errorf("the conversation was not saved to %s: %w", c.Session, err)
	}
	return nil
}

// noteInStep records that a file holds the conversation, if it is the session's.
func (c *Chat) noteInStep(path string) {
	info, _ := os.Stat(path)
	if own, _ := os.Stat(c.Session); os.SameFile(info, own) {
		c.session = sessionState{c.now, info}
	}
}
