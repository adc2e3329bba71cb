package tui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"mkbundle/internal/atomicfile"
	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/chat"
)

// Later releases must keep reading every version. testdata has a file of each.
const (
	savedFormat  = "mkbundle-chat"
	savedVersion = 2 // adds pictures; a chat without any is written as version 1
)

type savedHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// A savedChat has its messages in the shape of OpenAI's API, so that the file is also a request body.
type savedChat[Content any] struct {
	savedHeader
	Messages []savedMessage[Content] `json:"messages"`
}

type savedMessage[Content any] struct {
	Role      string  `json:"role"`
	Content   Content `json:"content"`
	Reasoning string  `json:"reasoning_content,omitempty"`
}

func (c *Chat) save(ctx context.Context, path string) error {
	if err := c.checkReplaceable(ctx, path); err != nil {
		return err
	}
	if err := c.writeSaved(ctx, path); err != nil {
		return err
	}
	c.known[filepath.Clean(path)] = true
	c.notef("Saved %s to %s.", Count(len(c.now.turns), "turn"), path)
	return nil
}

func (c *Chat) writeSaved(ctx context.Context, path string) error {
	saved := savedChat[any]{savedHeader{savedFormat, 1}, []savedMessage[any]{}}
	for _, m := range c.now.messages(0) {
		saved.Messages = append(saved.Messages, savedMessage[any]{m.Role, savedContent{m.Parts, m.Content}.value(), m.Reasoning})
		if m.Parts != nil {
			saved.Version = savedVersion
		}
	}
	err := atomicfile.Write(ctx, path, 0o600, 0, func(file *os.File) error {
		encoder := json.NewEncoder(file)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(saved); err != nil {
			return err
		}
		if size, _ := file.Seek(0, io.SeekCurrent); size > textfile.MaxBytes {
			return fmt.Errorf("the chat is over the limit of %d MiB, and could not be loaded again", textfile.MaxBytes>>20)
		}
		return nil
	})
	if err == nil {
		c.noteInStep(path)
	}
	return err
}

// checkReplaceable keeps a slip of Tab from destroying a file.
func (c *Chat) checkReplaceable(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	if err == nil && info.Mode().IsRegular() {
		if old, err := c.readSaved(ctx, path); err == nil {
			return c.warnOnce(path, old)
		}
	}
	if err == nil {
		err = fmt.Errorf("%s exists and is not a chat that /load reads; choose another name", path)
	}
	return err
}

// warnOnce refuses a person's first attempt to replace a chat of another day.
func (c *Chat) warnOnce(path string, old conversation) error {
	if !c.Interactive || c.known[filepath.Clean(path)] {
		return nil
	}
	c.known[filepath.Clean(path)] = true
	return fmt.Errorf("%s holds another chat, of %s; repeat the command to replace it", path, Count(len(old.turns), "turn"))
}

func (c *Chat) load(ctx context.Context, path string) error {
	loaded, err := c.readSaved(ctx, path)
	if err != nil {
		return err
	}
	c.now, c.known[filepath.Clean(path)] = loaded, true
	c.noteInStep(path)
	c.describeLoaded(path)
	return nil
}

func (c *Chat) describeLoaded(path string) {
	c.notef("Loaded %s from %s.", Count(len(c.now.turns), "turn"), path)
	if n := len(c.now.turns); n > 0 {
		c.notef("The last message was %.60q.", c.now.turns[n-1].message.Content)
	}
}

func (c *Chat) readSaved(ctx context.Context, path string) (conversation, error) {
	text, err := c.ReadFile(ctx, path)
	if err != nil {
		return conversation{}, err
	}
	loaded, err := decodeSaved([]byte(text))
	if err != nil {
		return conversation{}, fmt.Errorf("cannot load %s: %w", path, err)
	}
	return loaded, nil
}

func decodeSaved(data []byte) (c conversation, err error) {
	// The header goes first, since a later version's messages may have any shape.
	var saved savedChat[savedContent]
	if err := textfile.CheckJSON(data); err != nil {
		return c, fmt.Errorf("it is damaged, or /save did not write it: %w", err)
	}
	if err := json.Unmarshal(data, &saved.savedHeader); err != nil || saved.Format != savedFormat || saved.Version < 1 {
		return c, errors.New("it is damaged, or /save did not write it")
	}
	if saved.Version > savedVersion {
		return c, fmt.Errorf("it has version %d, and this release reads up to %d", saved.Version, savedVersion)
	}
	if err := json.Unmarshal(data, &saved); err != nil || saved.Messages == nil {
		return c, errors.New(`its "messages" are not a list of roles and texts or images`)
	}
	rest := saved.Messages
	if len(rest) > 0 && rest[0].Role == "system" {
		c.system, rest = rest[0].Content.text, rest[1:]
	}
	for ; len(rest) > 0; rest = rest[2:] {
		if len(rest) < 2 || rest[0].Role != "user" || rest[1].Role != "assistant" {
			return c, fmt.Errorf("message %d does not begin a pair of user and assistant", len(saved.Messages)-len(rest)+1)
		}
		reply := chat.Message{Role: "assistant", Content: rest[1].Content.text, Reasoning: rest[1].Reasoning}
		message := chat.Message{Role: "user", Parts: rest[0].Content.pictures, Content: rest[0].Content.text}
		c.turns = append(c.turns, turn{message, reply})
	}
	return c, nil
}
