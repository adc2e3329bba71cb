package tui

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/tokenizer"
)

// A parrot is a model whose replies are scripted.
type parrot struct {
	context int
	pieces  []string
	// interrupts, unless nil, gets a Ctrl-C after the first piece of the first reply.
	interrupts chan struct{}

	vocabulary *tokenizer.Tokenizer
	prompts    []string
	requests   []engine.Request
}

func (p *parrot) Context() int { return p.context }

func (p *parrot) Generate(ctx context.Context, r engine.Request, emit func(engine.Token) error) (result engine.Result, err error) {
	p.prompts, p.requests = append(p.prompts, p.vocabulary.Decode(r.Prompt)), append(p.requests, r)
	for _, piece := range p.pieces {
		result.Timings.Generated++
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

// terse makes prompts such as "s:S u:one a:k u:two ", with about a token for each byte.
const terse = "{# <think> </think> #}{% for m in messages %}{{ m.role[0] }}:{{ m.content }} {% endfor %}"

func (p *parrot) attach(t *testing.T, c *Chat, input string) {
	t.Helper()
	file, err := gguf.Parse(testmodel.Bytes(testmodel.Options{Width: 64, Heads: 2, Layers: 1, Vocab: 260}))
	if err == nil {
		p.vocabulary, err = tokenizer.Load(file.Metadata)
	}
	if err == nil {
		c.Formatter, err = chat.New(file.Metadata, p.vocabulary, chat.Options{Template: terse})
	}
	if err != nil {
		t.Fatal(err)
	}
	c.Engine, c.Interrupts, c.Input, c.Request.MaxTokens = p, p.interrupts, strings.NewReader(input), -1
	c.ReadFile = func(_ context.Context, path string) (string, error) {
		data, err := os.ReadFile(path)
		return string(data), err
	}
}

func converse(t *testing.T, p *parrot, c Chat, input string) (output, notes string, err error) {
	t.Helper()
	var out, log strings.Builder
	c.Output, c.Notes = &out, &log
	p.attach(t, &c, input)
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
	p := &parrot{context: 1000, pieces: []string{"*o", "k*"}}
	output, notes, err := converse(t, p, Chat{System: "S"}, "one\r\n\n  \n/two")
	if output != "*ok*\n*ok*\n" || notes != "" || err != nil {
		t.Errorf("got %q, %q, %v", output, notes, err)
	}
	wantPrompts(t, p, "s:S u:one ", "s:S u:one a:*ok* u:/two ")
}

func TestTripleQuotes(t *testing.T) {
	p := &parrot{context: 1000}
	_, _, err := converse(t, p, Chat{}, "/system \"\"\"a\nb\"\"\"\n\"\"\"\n/exit\n\n x\n\"\"\"\n\"\"\"open\n")
	if err == nil || !strings.Contains(err.Error(), "before the closing") {
		t.Errorf("got %v", err)
	}
	wantPrompts(t, p, "s:a\nb u:/exit\n\n x ")
}

func TestAnEmptyReplyTakesALine(t *testing.T) {
	if output, _, err := converse(t, &parrot{context: 1000}, Chat{}, "one\ntwo\n"); output != "\n\n" || err != nil {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestReasoningIsNotOutput(t *testing.T) {
	p := &parrot{context: 1000, pieces: []string{"<think>\nHm\x1b", "m.</think>\n\n", "Yes"}}
	if output, notes, err := converse(t, p, Chat{}, "one\n"); output != "Yes\n" || notes != "Thinking…\nHm␛m.\n\n" || err != nil {
		t.Errorf("got %q, %q, %v", output, notes, err)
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
	t.Chdir(t.TempDir())
	p := &parrot{context: 40, pieces: []string{"k"}}
	_, notes, err := converse(t, p, Chat{System: "S"}, "1\n2\n3\n4\n5\n/context\n/save all\n")
	if err != nil {
		t.Fatal(err)
	}
	wantNotes(t, notes, "forgets the oldest 2 turns", "31 of 40 tokens (77%) hold 3 turns; the model has forgotten 2", "Saved 5 turns")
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
	c := Chat{Output: writer, Notes: io.Discard, Interactive: true}
	p.attach(t, &c, "1\n2\n")
	if err := c.Run(t.Context()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
	wantPrompts(t, p, "u:1 ")
}
