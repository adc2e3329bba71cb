package flags

import (
	"strings"
	"testing"

	"mkbundle/runtime/internal/chat"
)

func readReplyFlags(t *testing.T, stdin string, flags ...string) (chat.Options, error) {
	t.Helper()
	var o templateOptions
	g := newGroup("", func(g *flagGroup) { o.define(g); o.format.define(g) })
	if err := g.Parse(flags); err != nil {
		return chat.Options{}, err
	}
	return o.read(t.Context(), Files{Stdin: strings.NewReader(stdin)})
}

func TestFormatAndReasoningFlags(t *testing.T) {
	for flags, want := range map[string]string{ // grammar|schema|effort
		"":                                       "||",
		"--grammar=a --json-schema={}":           "|{}|",
		"--json-schema={} --grammar=":            "||",
		"--grammar-file=-":                       "a\nb||",
		"--reasoning=on":                         "||on",
		"--reasoning=on --reasoning-effort=high": "||high",
		"--reasoning-effort=high --nothink":      "||none",
		"--nothink --reasoning=auto":             "||",
		"--reasoning-budget=0":                   "||none",
	} {
		o, err := readReplyFlags(t, "\ufeffa\r\nb\r\n", strings.Fields(flags)...)
		if got := o.Format.GBNF + "|" + string(o.Format.Schema) + "|" + o.Effort; err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", flags, got, err, want)
		}
	}
	for flag, want := range map[string]string{
		"--json-schema=person.json": "--json-schema-file reads one",
		"--json-schema-file=-":      "would constrain nothing",
		"--reasoning=maybe":         "want on, off or auto",
	} {
		if _, err := readReplyFlags(t, "\n", flag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
}
