package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/terminal"
	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/tui"
)

// readQuestion returns the file or the piped input, and then the text of -p.
func (a *app) readQuestion(ctx context.Context) (string, error) {
	o := a.options.Question
	document, err := o.File.Read(ctx, a.files())
	if !o.File.Given() && !slices.Contains(o.Images, "-") && !terminal.Is(a.Stdin) {
		document, err = a.files().Read(ctx, "-")
	}
	if err != nil {
		return "", err
	}
	text, err := o.Text.Read(ctx, a.files())
	if err != nil {
		return "", err
	}
	parts := slices.DeleteFunc([]string{document, a.options.Prompt.Unescape(text)}, func(part string) bool { return strings.TrimSpace(part) == "" })
	if len(parts) == 0 {
		return "", errors.New("the message is empty")
	}
	return strings.Join(parts, "\n\n"), nil
}

// chat holds a conversation on the standard streams.
func (a *app) chat(ctx context.Context) error {
	var question string
	if a.options.Question.Given() {
		var err error
		if question, err = a.readQuestion(ctx); err != nil {
			return err
		}
	}
	pictures, err := a.readPictures(ctx)
	if err != nil {
		return err
	}
	s, err := a.openToGenerate(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	c, err := a.newChat(s)
	switch c.Pictures = pictures; {
	case err != nil:
		return err
	case pictures != nil && !c.Formatter.Sees():
		return fmt.Errorf("--image cannot be used: %w", chat.ErrCannotSee)
	case question != "" && s.cannotFit(question):
		return s.farTooLong(question)
	case question != "":
		return c.Answer(ctx, question)
	case terminal.Is(a.Stdin):
		c.Input, c.Interactive, c.Interrupts = a.Stdin, true, a.signals.divertInterrupts()
		a.announce(s)
	}
	return c.Run(ctx)
}

// openToGenerate loads a model for one reply at a time.
func (a *app) openToGenerate(ctx context.Context) (*session, error) {
	s, err := a.open(ctx)
	if err == nil && s.Engine.Embeds() {
		s.close()
		return nil, fmt.Errorf("%s makes embeddings, not text; use embed or --server", a.Name)
	}
	return s, err
}

func (a *app) newChat(s *session) (*tui.Chat, error) {
	c := &tui.Chat{
		ReadFile: a.files().Read, ReadPicture: a.files().ReadPicture,
		Input: textfile.NewReader(a.Stdin), Output: a.Stdout, Notes: a.Stderr, Verbose: a.options.Verbose,
		Session: a.options.Session, ReplaceSystem: a.options.UserGaveSystem(),
		Models: func() []string { return registry.Names(s.generators()) },
	}
	c.Switch = func(ctx context.Context, name string) error { return a.switchModel(ctx, s, c, name) }
	return c, a.useModel(c, s.Model)
}

// useModel gives a chat a model, with that model's own settings.
func (a *app) useModel(c *tui.Chat, m *loader.Model) error {
	template := m.Config.Template
	c.Model, c.Engine, c.Formatter = m.Config.Name, m.Engine, m.Chat
	c.Request, c.Effort, c.System, c.Constrained = m.Defaults, template.Effort, m.Config.System, !template.Format.IsZero()
	c.Request.Stop = a.options.Prompt.UnescapeAll(c.Request.Stop)
	c.Settings = flags.ChatSettings(c)
	return checkTemplate(m, a.note)
}

// switchModel replaces a chat's model. The old one leaves first, to make room, and comes back after a failure.
func (a *app) switchModel(ctx context.Context, s *session, c *tui.Chat, name string) error {
	old, next := s.entry, registry.Find(s.entries, name)
	if next == nil {
		return &registry.UnknownError{Name: name, Others: c.Models()}
	}
	if _, err := registry.Choose(s.entries, name, registry.Generate); err != nil || next == old {
		return err
	}
	s.unload()
	old.Rest()
	err := a.load(ctx, s, next)
	if err == nil && s.ChatError == nil {
		return a.useModel(c, s.Model)
	}
	if err == nil {
		err = checkTemplate(s.Model, a.note)
	}
	s.unload()
	next.Rest()
	if again := a.load(context.WithoutCancel(ctx), s, old); again != nil {
		return tui.Fatal(errors.Join(err, again))
	}
	c.Engine, c.Formatter = s.Engine, s.Chat
	return err
}

// checkTemplate reports why the model cannot chat, and notes if ChatML stands in for its template.
func checkTemplate(m *loader.Model, note func(string)) error {
	if m.ChatError != nil {
		return fmt.Errorf("%s: %w", m.Config.Name, m.ChatError)
	}
	if m.Chat.IsFallback() {
		note(m.Config.Name + " has no chat template, so ChatML is used; --chat-template-file gives it another")
	}
	return nil
}
