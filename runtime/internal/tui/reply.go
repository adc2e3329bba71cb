package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/tui/markdown"
	"mkbundle/runtime/internal/tui/style"
)

// reply streams the answer to a turn. If that fails, it returns as much as was shown.
func (c *Chat) reply(ctx context.Context, next *chat.Turn, request engine.Request) (chat.Message, engine.Result, error) {
	status := &Status{Output: c.Notes}
	defer status.Hide()
	status.Show("Reading the prompt")

	parser, view := next.NewParser(), &replyView{chat: c}
	request = next.Request(request)
	request.Progress = status.Reading
	result, err := c.Engine.Generate(ctx, request, func(token engine.Token) error {
		status.Hide()
		return view.show(parser.Add(token.Text))
	})
	status.Hide()
	err = cmp.Or(err, view.show(parser.Finish()))
	err = cmp.Or(err, view.close(err == nil))

	isRefusal := errors.As(err, new(*engine.RequestError)) || errors.As(err, new(*engine.ContextError)) || errors.As(err, new(*picture.Error))
	if err != nil && !isRefusal {
		err = fatalError{err}
	}
	return parser.Message(), result, err
}

// A replyView shows reasoning, dimmed, among the notes, and then the answer.
type replyView struct {
	chat              *Chat
	reasoning, answer io.WriteCloser
}

func (v *replyView) show(deltas []chat.Delta) error {
	for _, delta := range deltas {
		if err := cmp.Or(v.showReasoning(safe(delta.Reasoning)), v.showAnswer(safe(delta.Content))); err != nil {
			return err
		}
	}
	return nil
}

func (v *replyView) showReasoning(text string) error {
	if v.reasoning == nil {
		if text = strings.TrimLeft(text, "\n"); text == "" {
			return nil
		}
		v.chat.say(style.Dim.With(style.Italic), "Thinking…")
		v.reasoning = newView(v.chat.Notes, style.Dim, false)
	}
	_, err := io.WriteString(v.reasoning, text)
	return err
}

func (v *replyView) showAnswer(text string) error {
	if text == "" {
		return nil
	}
	v.endReasoning()
	if v.answer == nil {
		v.answer = newView(v.chat.Output, style.Plain, v.chat.Constrained)
	}
	_, err := io.WriteString(v.answer, text)
	return err
}

func (v *replyView) endReasoning() {
	if v.reasoning != nil {
		v.reasoning.Close()
		fmt.Fprintln(v.chat.Notes)
		v.reasoning = nil
	}
}

func (v *replyView) close(finished bool) (err error) {
	v.endReasoning()
	if v.answer != nil {
		return v.answer.Close()
	}
	if finished {
		// Even an empty reply takes a line, so that a script sees the turn end.
		_, err = fmt.Fprintln(v.chat.Output)
	}
	return err
}

// maxProseWidth keeps lines readable in a wide window.
const maxProseWidth = 120

// newView returns what shows safe text on a stream, as Markdown where there is colour.
func newView(stream io.Writer, base style.Style, verbatim bool) io.WriteCloser {
	if verbatim || !terminal.HasColour(stream) {
		return NewWriter(stream)
	}
	columns, _ := terminal.Size(stream)
	return markdown.NewWriter(stream, min(columns-1, maxProseWidth), base)
}
