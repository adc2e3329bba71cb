package cli

import (
	"context"
	"fmt"

	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/flags"
)

func (a *app) files() flags.Files { return flags.Files{Stdin: a.Stdin, Members: a.Members} }

// readInput returns the text of -p or -f, or else standard input.
func (a *app) readInput(ctx context.Context) (string, error) {
	switch source := a.options.Prompt.Source; {
	case source.Given():
		return source.Read(ctx, a.files())
	case terminal.Is(a.Stdin):
		return "", fmt.Errorf("%s needs a text: give -p TEXT or -f FILE, or pipe it in", a.options.Mode())
	}
	return a.files().Read(ctx, "-")
}
