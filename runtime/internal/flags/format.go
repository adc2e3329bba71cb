package flags

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/grammar"
)

// formatOptions constrain the output. All four flags share one source, so that the last overrides the others.
type formatOptions struct {
	source   Text
	isSchema bool
}

func (o *formatOptions) define(g *flagGroup) {
	setter := func(set func(string) error, isSchema bool) func(string) error {
		return func(text string) error {
			o.isSchema = isSchema
			return set(text)
		}
	}
	g.Func(g.spelled("--grammar"), "allow only output that matches the grammar `GBNF`", setter(o.source.setText, false))
	g.Func(g.spelled("--grammar-file"), "read that grammar from `FILE`", setter(o.source.setFile, false))
	g.Func(g.spelled("-j --json-schema"), "allow only JSON that fits `SCHEMA`; {} is any JSON", setter(o.setSchema, true))
	g.Func(g.spelled("-jf --json-schema-file"), "read that schema from `FILE`", setter(o.source.setFile, true))
}

func (o *formatOptions) setSchema(text string) error {
	if err := textfile.CheckJSON([]byte(text)); text != "" && err != nil {
		return fmt.Errorf(`%w; want a JSON schema, such as '{"type": "object"}'; --json-schema-file reads one from a file`, err)
	}
	return o.source.setText(text)
}

func (o *formatOptions) read(ctx context.Context, from Files) (grammar.Source, error) {
	text, err := o.source.Read(ctx, from)
	switch {
	case err != nil:
		return grammar.Source{}, err
	case o.source.isFile && strings.TrimSpace(text) == "":
		return grammar.Source{}, fmt.Errorf("%q is empty, so it would constrain nothing", o.source.value)
	case o.source.isFile && o.isSchema && !json.Valid([]byte(text)):
		return grammar.Source{}, fmt.Errorf("%q is invalid JSON: %w", o.source.value, textfile.CheckJSON([]byte(text)))
	}
	return o.format(text), nil
}

func (o *formatOptions) format(text string) grammar.Source {
	if o.isSchema {
		return grammar.Source{Schema: json.RawMessage(text)}
	}
	return grammar.Source{GBNF: text}
}
