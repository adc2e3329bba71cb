package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"

	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/startup"
	"mkbundle/runtime/internal/tokenizer"
)

// tokenize prints a text's token ids as a JSON array. It touches no weights.
func (a *app) tokenize(ctx context.Context) error {
	text, err := a.readInput(ctx)
	if err != nil {
		return err
	}
	entries, err := a.entries(ctx)
	if err != nil {
		return err
	}
	e, err := a.choose(entries)
	if err != nil {
		return err
	}
	a.confine(&startup.Result{})
	vocabulary, err := loader.Tokenizer(e.Weights)
	if err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	o := a.options.Tokenize
	ids := vocabulary.Encode(text, tokenizer.Options{AddSpecial: !o.NoBOS, ParseSpecial: !o.NoSpecial})
	switch {
	case o.Count:
		return a.printf("%d\n", len(ids))
	case !o.Pieces:
		return json.NewEncoder(a.Stdout).Encode(ids)
	}
	output := bufio.NewWriter(a.Stdout)
	for _, id := range ids {
		fmt.Fprintf(output, "%d\t%q\n", id, vocabulary.Spelling(id))
	}
	return output.Flush()
}
