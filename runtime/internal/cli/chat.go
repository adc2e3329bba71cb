package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/tui"
)

// readQuestion returns the file or the piped input, and then the text of -p.
func (a *app) readQuestion(ctx context.Context) (string, error) {
	o := a.options.Question
	document, err := o.File.Read(ctx, a.files())
	if !o.File.Given() && !tui.IsTerminal(a.Stdin) {
		document, err = a.files().Read(ctx, "-")
	}
	if err != nil {
		return "", err
	}
	text, err := o.Text.Read(ctx, a.files())
	if err != nil {
		return "", err
	}
	parts := slices.DeleteFunc([]string{document, text}, func(part string) bool { return strings.TrimSpace(part) == "" })
	if len(parts) == 0 {
		return "", errors.New("the message is empty")
	}
	return strings.Join(parts, "\n\n"), nil
}

// chat holds a conversation on the standard streams.
func (a *app) chat(ctx context.Context) error {
	config, err := a.config(ctx)
	if err != nil {
		return err
	}
	var question string
	if a.options.Question.Given() {
		if question, err = a.readQuestion(ctx); err != nil {
			return err
		}
	}
	s, err := a.openToGenerate(ctx, config)
	if err != nil {
		return err
	}
	defer s.close()
	c, err := a.newChat(s)
	switch {
	case err != nil:
		return err
	case question != "" && s.cannotFit(question):
		return s.farTooLong(question)
	case question != "":
		return c.Answer(ctx, question)
	case tui.IsTerminal(a.Stdin):
		c.Input, c.Interactive, c.Interrupts = a.Stdin, true, a.signals.divertInterrupts()
		a.announce(s)
	}
	return c.Run(ctx)
}

// openToGenerate loads a model for one reply at a time.
func (a *app) openToGenerate(ctx context.Context, config loader.Config) (*session, error) {
	s, err := a.open(ctx, config)
	if err == nil && s.Engine.Embeds() {
		s.close()
		return nil, fmt.Errorf("%s makes embeddings, not text; use embed or --server", a.Name)
	}
	return s, err
}

func (a *app) newChat(s *session) (*tui.Chat, error) {
	if err := a.checkTemplate(s.Model); err != nil {
		return nil, err
	}
	template := s.Config.Template
	c := &tui.Chat{
		Engine: s.Engine, Formatter: s.Chat, Request: s.Defaults, Effort: template.Effort, System: s.Config.System,
		ReadFile: a.files().Read,
		Input:    textfile.NewReader(a.Stdin), Output: a.Stdout, Notes: a.Stderr,
		Verbatim: !template.Format.IsZero(), Verbose: a.options.Verbose,
	}
	c.Settings = flags.ChatSettings(c)
	return c, nil
}

// checkTemplate reports why the model cannot chat, and notes if ChatML stands in for its template.
func (a *app) checkTemplate(m *loader.Model) error {
	if m.ChatError != nil {
		return fmt.Errorf("%s: %w", m.Config.Name, m.ChatError)
	}
	if m.Chat.IsFallback() {
		a.notef("note: %s has no chat template, so ChatML is used; --chat-template-file gives it another", m.Config.Name)
	}
	return nil
}
