// Package tui holds a conversation with a model on a terminal or through pipes.
package tui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
)

// An Engine generates replies. It is sent the whole conversation each turn, and
// reuses what it has cached of it.
type Engine interface {
	Generate(context.Context, engine.Request, func(engine.Token) error) (engine.Result, error)
	// Context returns the most tokens that a prompt and its reply may have.
	Context() int
}

// A Formatter turns messages into a prompt.
type Formatter interface {
	Encode(chat.Request) ([]int32, error)
}

// A Chat takes each line of Input as a turn, and streams the reply to Output.
type Chat struct {
	Engine    Engine
	Formatter Formatter
	// Request has the settings of each reply. Its prompt is ignored.
	Request engine.Request
	// System, unless empty, is the system message.
	System string

	Input io.Reader
	// Output gets replies, each ended by a newline, and Notes all else.
	Output, Notes io.Writer
	// Interactive is set when a person types the input. Such a chat shows a
	// prompt, and goes on after a message that it cannot answer.
	Interactive bool
	// Interrupts, unless nil, delivers Ctrl-C, which stops a reply.
	Interrupts <-chan struct{}
	// Verbose adds the counts and speeds of each turn to Notes.
	Verbose bool
}

// Run holds the conversation until the input ends.
func (c *Chat) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := readLines(ctx, c.Input)
	history := &history{formatter: c.Formatter, system: c.System}
	c.show("Ctrl-C stops a reply, and Ctrl-D leaves.\n")
	heard := false
	for {
		message, err := c.listen(ctx, lines)
		if errors.Is(err, io.EOF) {
			c.show("\n")
			if !heard && !c.Interactive {
				c.notef("note: the chat got no input; pipe it a line for each turn, or see --help for other modes")
			}
			return nil
		}
		if err != nil {
			return err
		}
		heard = true
		if err := c.turn(ctx, history, message); err != nil {
			return err
		}
	}
}

// listen returns the next line that is not blank.
func (c *Chat) listen(ctx context.Context, lines <-chan line) (string, error) {
	c.show("\n")
	for {
		c.show("> ")
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-c.Interrupts:
			c.show("\n(Ctrl-D leaves)\n")
		case l := <-lines:
			if l.err != nil || strings.TrimSpace(l.text) != "" {
				return l.text, l.err
			}
		}
	}
}

// turn answers one message.
func (c *Chat) turn(ctx context.Context, h *history, message string) error {
	prompt, dropped, err := h.prompt(message, c.Engine.Context(), c.Request.MaxTokens)
	if err != nil && c.Interactive {
		c.notef("error: %v", err)
		return nil
	}
	if err != nil {
		return err
	}
	if dropped > 0 {
		c.notef("note: the context of %d tokens is nearly full, so the model forgets %s", c.Engine.Context(), oldest(dropped))
	}

	result, err := c.reply(ctx, prompt)
	interrupted := errors.Is(err, context.Canceled) && ctx.Err() == nil
	if err != nil && !interrupted {
		return err
	}
	// What the user saw of a stopped reply is part of the conversation.
	if !interrupted || result.Text != "" {
		h.add(message, result.Text)
	}
	if !interrupted && result.Finish == engine.FinishContext {
		c.notef("note: the reply was cut short because the context of %d tokens is full; -c sets its size", c.Engine.Context())
	}
	if t := result.Timings; c.Verbose {
		c.notef("%d tokens from the cache, %d read in %.2f s, %d written in %.2f s",
			t.Cached, t.Prompt, t.PromptTime.Seconds(), t.Generated, t.GenerateTime.Seconds())
	}
	return nil
}

// reply streams the answer to a prompt, until it ends or is interrupted.
func (c *Chat) reply(ctx context.Context, prompt []int32) (engine.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-c.Interrupts:
			cancel()
		case <-ctx.Done():
		}
	}()

	request := c.Request
	request.Prompt = prompt
	output := NewWriter(c.Output)
	result, err := c.Engine.Generate(ctx, request, func(token engine.Token) error {
		_, err := io.WriteString(output, token.Text)
		return err
	})
	cancel()
	<-watched

	if err == nil && !output.started {
		// Even an empty reply takes a line, so that a script sees the turn end.
		_, err = io.WriteString(output, "\n")
	}
	if ending := output.EndLine(); err == nil {
		err = ending
	}
	return result, err
}

func oldest(turns int) string {
	if turns == 1 {
		return "the oldest turn"
	}
	return fmt.Sprintf("the %d oldest turns", turns)
}

// show writes what only a person needs.
func (c *Chat) show(text string) {
	if c.Interactive {
		fmt.Fprint(c.Notes, text)
	}
}

func (c *Chat) notef(format string, args ...any) {
	fmt.Fprintln(c.Notes, Line(fmt.Sprintf(format, args...)))
}
