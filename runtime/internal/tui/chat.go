// Package tui holds a conversation with a model on a terminal or through pipes.
package tui

import (
	"context"
	"errors"
	"fmt"
	"io"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/tui/editor"
	"mkbundle/runtime/internal/tui/style"
)

// An Engine generates replies. It is sent the whole conversation each turn, and
// reuses what it has cached of it.
type Engine interface {
	Generate(context.Context, engine.Request, func(engine.Token) error) (engine.Result, error)
	// Context returns the most tokens that a prompt and its reply may have.
	Context() int
}

// A Chat takes each message of Input as a turn or a command, and streams replies to Output.
type Chat struct {
	// Model names the model, and Models returns those that /model can choose. Switch gives the chat one
	// of them: it sets Model and the fields that follow, up to System. Both functions may be nil.
	Model  string
	Models func() []string
	Switch func(ctx context.Context, name string) error

	Engine    Engine
	Formatter *chat.Formatter
	// Request and Effort are the settings of each reply. The request's prompt is ignored.
	Request engine.Request
	Effort  string
	// Settings are what /set changes.
	Settings []Setting
	// System, unless empty, is the system message.
	System string
	// Session, unless empty, is a file that the chat starts from and saves each change to.
	// Its system message stays, unless ReplaceSystem is set.
	Session       string
	ReplaceSystem bool
	// ReadFile returns the text of a file that a command names.
	ReadFile func(ctx context.Context, path string) (string, error)
	// ReadPicture is ReadFile for an image. Pictures go with the next message.
	ReadPicture func(ctx context.Context, path string) (*picture.Picture, error)
	Pictures    []*picture.Picture

	Input io.Reader
	// Output gets replies, each ended by a newline, and Notes all else.
	Output, Notes io.Writer
	// Interactive is set when a person types the input. Such a chat shows a
	// prompt, and goes on after a message that it cannot answer.
	Interactive bool
	// Interrupts, unless nil, delivers Ctrl-C, which stops a reply.
	Interrupts <-chan struct{}
	// Constrained says that replies follow a schema or a grammar. They are not shown as Markdown.
	Constrained bool
	// Verbose adds the counts and speeds of each turn to Notes.
	Verbose bool

	editor  *editor.Editor // nil unless the terminal can show one
	session sessionState

	now conversation
	// cleared is what /undo brings back when no turn is left to take back.
	cleared conversation
	// pushed is the stack of /push, and attached what /read adds to the next message.
	pushed      []conversation
	attached    string
	last        engine.Timings
	regenerated int
	// known has the saved chats that this one may replace without a warning.
	known map[string]bool
}

// Answer replies to one message, which is never a command.
func (c *Chat) Answer(ctx context.Context, message string) error {
	if err := c.begin(ctx); err != nil {
		return err
	}
	err := c.turn(ctx, c.now, c.next(message), c.Request)
	return errors.Join(err, c.keepSession(ctx))
}

// Run holds the conversation until the input ends.
func (c *Chat) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := c.begin(ctx); err != nil {
		return err
	}
	read := c.reader(ctx)
	if c.editor != nil {
		defer c.editor.Close()
	}
	if c.Interactive {
		c.notef("/help lists the commands. Ctrl-C stops a reply, and Ctrl-D leaves.")
	}
	for heard := false; ; heard = true {
		text, err := c.listen(read)
		if errors.Is(err, io.EOF) {
			if !heard && !c.Interactive {
				c.notef("note: the chat got no input; pipe it a line for each turn, or see --help for other modes")
			}
			return nil
		}
		if err != nil {
			return err
		}
		if err = c.handle(ctx, text); errors.Is(err, errExit) {
			return c.keepSession(ctx)
		}
		switch err := errors.Join(err, c.keepSession(ctx)); {
		case err == nil:
		case !c.Interactive, ctx.Err() != nil, errors.As(err, new(fatalError)):
			return err
		default:
			c.say(style.Red, "error: "+err.Error())
		}
	}
}

// A fatalError ends even an interactive chat.
type fatalError struct{ error }

// Fatal marks an error of Switch after which the chat has no model.
func Fatal(err error) error { return fatalError{err} }

func (e fatalError) Unwrap() error { return e.error }

// listen returns the next text that is not blank.
func (c *Chat) listen(read func() (string, error)) (string, error) {
	if c.Interactive {
		fmt.Fprintln(c.Notes)
	}
	for {
		text, err := read()
		if errors.Is(err, editor.ErrInterrupted) {
			c.notef("(Ctrl-D leaves)")
		} else if err != nil || !isBlank(text) {
			return text, err
		}
	}
}

// handle runs a command or answers a message, until it ends or is interrupted.
func (c *Chat) handle(ctx context.Context, text string) error {
	task, stop := c.interruptible(ctx)
	defer stop()
	isCommand, err := c.command(task, text)
	if !isCommand {
		before := len(c.now.turns)
		err = c.turn(task, c.now, c.next(c.attached+unquote(text)), c.Request)
		if len(c.now.turns) > before {
			c.attached, c.Pictures = "", nil
		}
	}
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return nil
	}
	return err
}

// interruptible returns a context that the next Ctrl-C cancels.
func (c *Chat) interruptible(ctx context.Context) (_ context.Context, stop func()) {
	select {
	case <-c.Interrupts: // It was meant for a reply that had just ended.
	default:
	}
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
	return ctx, func() {
		cancel()
		<-watched
	}
}

// turn answers a message that follows past. The conversation changes only if there is a reply.
func (c *Chat) turn(ctx context.Context, past conversation, message chat.Message, request engine.Request) error {
	next, forgotten, err := c.fit(past, message)
	if err != nil {
		return err
	}
	if forgotten > past.forgotten {
		c.notef("note: the context of %d tokens is nearly full, so the model forgets the oldest %s",
			c.Engine.Context(), Count(forgotten-past.forgotten, "turn"))
		past.forgotten = forgotten
	}

	if c.Interactive {
		fmt.Fprintln(c.Notes)
	}
	reply, result, err := c.reply(ctx, next, request)
	// What the user saw of a stopped reply is part of the conversation.
	if err == nil || reply.Content != "" {
		c.now, c.last = past.with(turn{message, reply}), result.Timings
	}
	if note := CutNote(result, c.Engine.Context(), c.Constrained); err == nil && note != "" {
		c.notef("note: %s", note)
	}
	if c.Verbose {
		c.notef("%s", describe(result.Timings))
	}
	return err
}

// CutNote says why a reply is not whole, if the user would not expect that. Otherwise it is empty.
func CutNote(r engine.Result, context int, constrained bool) string {
	const unfit = ", so it may not fit its schema or grammar"
	switch {
	case r.Finish == engine.FinishContext:
		return fmt.Sprintf("the reply was cut short because the context of %d tokens is full; -c sets its size", context)
	case r.Finish == engine.FinishLength && constrained:
		return "the reply was cut short at " + Count(r.Timings.Generated, "token") + unfit + "; raise -n"
	case r.Finish == engine.FinishStop && constrained:
		return "the reply was cut short at a stop string" + unfit
	}
	return ""
}

// Count writes a number of things, as in "1 turn" and "2 turns".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (c *Chat) notef(format string, args ...any) { c.say(style.Dim, fmt.Sprintf(format, args...)) }

// say writes one line to Notes.
func (c *Chat) say(s style.Style, text string) {
	fmt.Fprintln(c.Notes, styleFor(c.Notes, s).Apply(Line(text)))
}
