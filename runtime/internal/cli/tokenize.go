package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"

	"mkbundle/internal/dialect"
	"mkbundle/runtime/internal/startup"
	"mkbundle/runtime/internal/tokenizer"
)

type tokenizeOptions struct{ pieces, count, noBOS, noSpecial bool }

func (o *tokenizeOptions) define(g *flagGroup) {
	g.BoolVar(&o.pieces, g.spelled("--pieces"), false, "print a line for each token, with its text")
	g.BoolVar(&o.count, g.spelled("--count"), false, "print only how many tokens there are")
	g.BoolVar(&o.noBOS, g.spelled("--no-bos"), false, "leave out the tokens that the model puts around a text")
	g.BoolVar(&o.noSpecial, g.spelled("--no-parse-special"), false, "read the spelling of a control token as plain text")
}

// tokenize prints a text's token ids as a JSON array. It touches no weights.
func (a *app) tokenize(ctx context.Context) error {
	text, err := a.readInput(ctx)
	if err != nil {
		return err
	}
	a.confine(&startup.Result{})
	file, err := dialect.Parse(a.Model)
	if err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	vocabulary, err := tokenizer.Load(file.Metadata)
	if err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	o := a.options.tokenize
	ids := vocabulary.Encode(text, tokenizer.Options{AddSpecial: !o.noBOS, ParseSpecial: !o.noSpecial})
	switch {
	case o.count:
		return a.printf("%d\n", len(ids))
	case !o.pieces:
		return json.NewEncoder(a.Stdout).Encode(ids)
	}
	output := bufio.NewWriter(a.Stdout)
	for _, id := range ids {
		fmt.Fprintf(output, "%d\t%q\n", id, vocabulary.Spelling(id))
	}
	return output.Flush()
}
