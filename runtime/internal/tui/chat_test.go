package tui

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
)

// A parrot is a model with a token for each character, whose replies are scripted.
type parrot struct {
	context int
	pieces  []string
	// interrupts, unless nil, gets a Ctrl-C after the first piece of the first reply.
	interrupts chan struct{}
	prompts    []string
}

func (p *parrot) Context() int { return p.context }

func (p *parrot) Encode(r chat.Request) ([]int32, error) {
	var text string
	for _, m := range r.Messages {
		text += m.Role[:1] + ":" + m.Content + " "
	}
	return []int32(text), nil
}

func (p *parrot) Generate(ctx context.Context, r engine.Request, emit func(engine.Token) error) (result engine.Result, err error) {
	p.prompts = append(p.prompts, string(r.Prompt))
	for _, piece := range p.pieces {
		result.Text += piece
		if err := emit(engine.Token{Text: piece}); err != nil {
			return result, err
		}
		if p.interrupts != nil && len(p.prompts) == 1 {
			p.interrupts <- struct{}{}
			<-ctx.Done()
			return result, ctx.Err()
		}
	}
	return result, nil
}

func converse(t *testing.T, p *parrot, c Chat, input string) (output, notes string, err error) {
	var out, log strings.Builder
	c.Engine, c.Formatter, c.Interrupts = p, p, p.interrupts
	c.Input, c.Output, c.Notes, c.Request.MaxTokens = strings.NewReader(input), &out, &log, -1
	err = c.Run(t.Context())
	return out.String(), log.String(), err
}

func wantPrompts(t *testing.T, p *parrot, want ...string) {
	t.Helper()
	if !slices.Equal(p.prompts, want) {
		t.Errorf("the prompts were %q, want %q", p.prompts, want)
	}
}

func TestEachLineIsATurn(t *testing.T) {
	p := &parrot{context: 1000, pieces: []string{"o", "k"}}
	output, notes, err := converse(t, p, Chat{System: "S"}, "one\r\n\n  \ntwo")
	if output != "ok\nok\n" || notes != "" || err != nil {
		t.Errorf("got %q, %q, %v", output, notes, err)
	}
	wantPrompts(t, p, "s:S u:one ", "s:S u:one a:ok u:two ")
}

func TestAnEmptyReplyTakesALine(t *testing.T) {
	if output, _, err := converse(t, &parrot{context: 1000}, Chat{}, "one\ntwo\n"); output != "\n\n" || err != nil {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestEscapeSequencesAreDefused(t *testing.T) {
	p := &parrot{context: 1000, pieces: []string{"a\x1b", "]0;title\a", "\u009b2J\r\b\tb\r\n"}}
	if output, _, err := converse(t, p, Chat{}, "one\n"); output != "a␛]0;title2J\tb\n" || err != nil {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestAnInterruptStopsOnlyTheReply(t *testing.T) {
	p := &parrot{context: 1000, pieces: []string{"o", "k"}, interrupts: make(chan struct{})}
	if output, _, err := converse(t, p, Chat{Interactive: true}, "one\ntwo\n"); output != "o\nok\n" || err != nil {
		t.Errorf("got %q, %v", output, err)
	}
	wantPrompts(t, p, "u:one ", "u:one a:o u:two ")
}

func TestTheOldestTurnsGo(t *testing.T) {
	p := &parrot{context: 40, pieces: []string{"k"}}
	_, notes, err := converse(t, p, Chat{System: "S"}, "1\n2\n3\n4\n5\n")
	if err != nil || strings.Count(notes, "\n") != 1 || !strings.Contains(notes, "the 2 oldest turns") {
		t.Errorf("got %q, %v", notes, err)
	}
	wantPrompts(t, p, "s:S u:1 ", "s:S u:1 a:k u:2 ", "s:S u:1 a:k u:2 a:k u:3 ", "s:S u:3 a:k u:4 ", "s:S u:3 a:k u:4 a:k u:5 ")
}

func TestAMessageBeyondTheContext(t *testing.T) {
	input := "1\n" + strings.Repeat("x", 40) + "\n2\n"
	if _, _, err := converse(t, &parrot{context: 40}, Chat{}, input); err == nil || !strings.Contains(err.Error(), "43 tokens") {
		t.Errorf("a piped chat ended with %v", err)
	}
	p := &parrot{context: 40, pieces: []string{"k"}}
	if _, notes, err := converse(t, p, Chat{Interactive: true}, input); err != nil || !strings.Contains(notes, "43 tokens") {
		t.Errorf("got %q, %v", notes, err)
	}
	wantPrompts(t, p, "u:1 ", "u:1 a:k u:2 ")
}

func TestALineBeyondTheLimit(t *testing.T) {
	_, _, err := converse(t, &parrot{context: 40}, Chat{}, strings.Repeat("x", maxLineBytes+1))
	if err == nil || !strings.Contains(err.Error(), "4 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedWriteEndsTheChat(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	p := &parrot{context: 1000, pieces: []string{"k"}}
	c := Chat{Engine: p, Formatter: p, Input: strings.NewReader("1\n2\n"), Output: writer, Notes: io.Discard}
	if err := c.Run(t.Context()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
	wantPrompts(t, p, "u:1 ")
}
