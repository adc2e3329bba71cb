package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/tui"
)

const (
	systemSpellings     = "-sys --system-prompt"
	systemFileSpellings = "-sysf --system-prompt-file"
)

func (o *options) defineSystem(g *flagGroup) {
	g.Func(g.spelled(systemSpellings), "open the conversation with the system message `TEXT`", o.systemSource.setText)
	g.Func(g.spelled(systemFileSpellings), "read that message from `FILE`", o.systemSource.setFile)
}

// questionOptions make a chat answer once.
type questionOptions struct{ text, file textSource }

func (o *questionOptions) define(g *flagGroup) {
	g.Func(g.spelled(promptSpellings), "answer `TEXT`, after any piped input, and exit", o.text.setText)
	g.Func(g.spelled(fileSpellings), "take `FILE` in place of piped input, answer and exit; - is standard input", o.file.setFile)
}

func (o *questionOptions) given() bool { return o.text.given || o.file.given }

// readQuestion returns the file or the piped input, and then the text of -p.
func (a *app) readQuestion(ctx context.Context) (string, error) {
	o := a.options.question
	if !o.file.given && !tui.IsTerminal(a.Stdin) {
		o.file = textSource{value: "-", isFile: true}
	}
	document, err := o.file.read(ctx, a.files())
	if err != nil {
		return "", err
	}
	parts := slices.DeleteFunc([]string{document, o.text.value}, func(part string) bool { return strings.TrimSpace(part) == "" })
	if len(parts) == 0 {
		return "", errors.New("the message is empty")
	}
	return strings.Join(parts, "\n\n"), nil
}

// chat holds a conversation on the standard streams.
func (a *app) chat(ctx context.Context) error {
	template, err := a.options.template.read(ctx, a.files())
	if err != nil {
		return err
	}
	var question string
	if a.options.question.given() {
		if question, err = a.readQuestion(ctx); err != nil {
			return err
		}
	}
	s, err := a.openToGenerate(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	c, err := a.newChat(s, template)
	switch {
	case err != nil:
		return err
	case question != "" && s.cannotFit(question):
		return s.farTooLong(question)
	case question != "":
		return c.Answer(ctx, question)
	case tui.IsTerminal(a.Stdin):
		c.Input, c.Interactive, c.Interrupts = a.Stdin, true, a.signals.divertInterrupts()
		a.announce(s.runner)
	}
	return c.Run(ctx)
}

// openToGenerate loads a model for one reply at a time.
func (a *app) openToGenerate(ctx context.Context) (*session, error) {
	s, err := a.open(ctx, plan.Options{})
	if err == nil && s.engine.Embeds() {
		s.close()
		return nil, fmt.Errorf("%s makes embeddings, not text; use embed or --server", a.Name)
	}
	return s, err
}

func (a *app) newChat(s *session, template chat.Options) (*tui.Chat, error) {
	formatter, err := a.formatter(s, template)
	if err != nil {
		return nil, err
	}
	c := &tui.Chat{
		Engine: s.engine, Formatter: formatter, Request: s.request, Effort: template.Effort, System: a.options.system,
		ReadFile: func(ctx context.Context, path string) (string, error) { return readText(ctx, path, a.files()) },
		Input:    textfile.NewReader(a.Stdin), Output: a.Stdout, Notes: a.Stderr,
		Verbatim: !template.Format.IsZero(), Verbose: a.options.verbose,
	}
	c.Settings = chatSettings(c)
	return c, nil
}

// chatSettings binds flags to a running chat, so that /set has their names and checks.
func chatSettings(c *tui.Chat) (settings []tui.Setting) {
	g := newGroup("", func(g *flagGroup) {
		defineSampling(g, &c.Request.Sampling)
		g.integer(&c.Request.MaxTokens, "--n-predict --max-tokens", c.Request.MaxTokens, -1, unbounded, "")
		g.Var((*effortValue)(&c.Effort), g.spelled("--reasoning --reasoning-effort"), "")
	})
	g.VisitAll(func(flag *pflag.Flag) {
		s := tui.Setting{Value: flag.Value}
		for _, spelling := range g.spellings[flag.Name] {
			if name, isLong := strings.CutPrefix(spelling, "--"); isLong {
				s.Names = append(s.Names, name)
			}
		}
		settings = append(settings, s)
	})
	return settings
}

type effortValue string

func (v *effortValue) Set(text string) error {
	if text == "off" {
		text = chat.EffortOff
	}
	if !slices.Contains([]string{chat.EffortOn, chat.EffortOff, "low", "medium", "high"}, text) {
		return errors.New("want on, off, low, medium or high")
	}
	*v = effortValue(text)
	return nil
}

func (v *effortValue) String() string { return cmp.Or(string(*v), "the model's default") }

func (*effortValue) Type() string { return "EFFORT" }

// formatter returns what turns the session's messages into prompts.
func (a *app) formatter(s *session, template chat.Options) (*chat.Formatter, error) {
	formatter, err := chat.New(s.metadata, s.tokenizer, template)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.Name, err)
	}
	if formatter.IsFallback() {
		a.notef("note: %s has no chat template, so ChatML is used; --chat-template-file gives it another", a.Name)
	}
	return formatter, nil
}
