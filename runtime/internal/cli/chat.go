package cli

import (
	"context"
	"fmt"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/tui"
)

func (o *options) defineChat(g *flagGroup) {
	g.StringVar(&o.system, g.spelled("-sys --system-prompt"), "", "open the conversation with the system message `TEXT`")
}

// chat holds a conversation on the standard streams.
func (a *app) chat(ctx context.Context) error {
	template, err := a.options.template.read(ctx, a.Stdin)
	if err != nil {
		return err
	}
	s, err := a.open(ctx, plan.Options{})
	if err != nil {
		return err
	}
	defer s.close()
	formatter, err := a.formatter(s, template)
	if err != nil {
		return err
	}

	c := tui.Chat{
		Engine: s.engine, Formatter: formatter, Request: s.request, System: a.options.system,
		Input: &textReader{source: a.Stdin}, Output: a.Stdout, Notes: a.Stderr, Verbose: a.options.verbose,
	}
	c.Request.Stop = append(c.Request.Stop, formatter.Stops()...)
	if tui.IsTerminal(a.Stdin) {
		c.Interactive, c.Interrupts = true, a.signals.divertInterrupts()
		a.announce(s.runner)
	}
	return c.Run(ctx)
}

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
