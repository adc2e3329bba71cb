package cli

import (
	"context"
	"fmt"
	"io"

	"mkbundle/internal/terminal"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/tokenizer"
	"mkbundle/runtime/internal/tui"
)

// complete continues the prompt, and writes nothing but the new text to standard output.
func (a *app) complete(ctx context.Context) error {
	prompt, err := a.options.Prompt.Source.Read(ctx, a.files())
	if err != nil {
		return err
	}
	s, err := a.openToGenerate(ctx)
	if err != nil {
		return err
	}
	defer s.close()

	if s.Config.System != "" && !a.options.UserGaveSystem() {
		a.note("this continues the text as it is, without the packed system prompt; chat -p answers it with that")
	}
	request := s.Defaults
	if format := s.Config.Template.Format; !format.IsZero() {
		compiled, err := s.Grammars.Compile(format)
		if err != nil {
			return err
		}
		request.Constraint = compiled.Start()
	}
	prompt, request.Stop = a.options.Prompt.Unescape(prompt), a.options.Prompt.UnescapeAll(request.Stop)
	if s.cannotFit(prompt) {
		return s.farTooLong(prompt)
	}
	request.Prompt = s.Tokenizer.Encode(prompt, tokenizer.Options{AddSpecial: true, ParseSpecial: true})

	// A pipe gets the model's exact text, and a terminal only what is safe to show.
	output, screen := a.Stdout, tui.NewWriter(a.Stdout)
	if terminal.Is(a.Stdout) {
		output = screen
	}
	request.Progress = a.status.Reading
	a.status.Show("Reading the prompt")
	result, err := s.Engine.Generate(ctx, request, func(token engine.Token) error {
		a.status.Hide()
		_, err := io.WriteString(output, token.Text)
		return err
	})
	a.status.Hide()
	if ending := screen.Close(); err == nil {
		err = ending
	}
	if note := tui.CutNote(result, s.Engine.Context(), request.Constraint != nil); err == nil && note != "" {
		a.note(note)
	}
	return err
}

func (s *session) farTooLong(prompt string) error {
	return fmt.Errorf("the prompt of %s is far longer than the context of %d tokens; shorten it or raise -c",
		units.Bytes(len(prompt)), s.Engine.Context())
}

// cannotFit spares the wait to tokenize a text that would overflow the context
// even if each of its tokens were the longest in the vocabulary.
func (s *session) cannotFit(text string) bool {
	bytesPerToken := len(text) / s.Engine.Context()
	for id := range int32(s.Tokenizer.Size()) {
		if len(s.Tokenizer.Spelling(id)) >= bytesPerToken {
			return false
		}
	}
	return true
}
