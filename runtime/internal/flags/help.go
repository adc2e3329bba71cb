package flags

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// The layout of --help, in columns.
const (
	helpIndent = 32
	helpWidth  = 100
)

const helpExamples = `
Examples:
  %[1]s chat
  cat notes.txt | %[1]s chat -p "Summarize this"
  %[1]s -p "Once upon a time" -n 64
  %[1]s batch -f reviews.txt -p "Positive or negative?" -o answers.jsonl
  %[1]s --server --port 8080
`

// Usage returns the text of --help: all of it, or the flags of the chosen mode.
func (o *Options) Usage(command string) string {
	var b strings.Builder
	if o.mode != nil {
		fmt.Fprintf(&b, "Usage: %s %s [FLAGS]\n\n  %s\n", command, o.mode.words[0], o.mode.summary)
	} else {
		fmt.Fprintf(&b, "Usage: %s [MODE] [FLAGS]\n\nModes:\n", command)
		for _, m := range modes() {
			writeEntry(&b, strings.Join(m.words, ", "), m.summary)
		}
		fmt.Fprintf(&b, helpExamples, command)
	}
	for _, g := range o.groups {
		if g.HasAvailableFlags() && (o.mode == nil || g.appliesTo(o.mode)) {
			g.writeHelp(&b, o.mode == nil)
		}
	}
	return b.String()
}

func (g *flagGroup) writeHelp(b *strings.Builder, nameModes bool) {
	title := g.title
	if nameModes && len(g.modes) > 0 {
		var words []string
		for _, name := range g.modes {
			words = append(words, modeNamed(name).words[0])
		}
		title += " (" + strings.Join(words, ", ") + ")"
	}
	fmt.Fprintf(b, "\n%s:\n", title)
	g.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, text := pflag.UnquoteUsage(flag)
		isZero := slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue)
		if !isZero && !strings.Contains(text, "(default") {
			text += " (default: " + flag.DefValue + ")"
		}
		writeEntry(b, strings.TrimSpace(strings.Join(g.spellings[flag.Name], ", ")+" "+value), text)
	})
}

// writeEntry writes a term and, wrapped beside or below it, its meaning.
func writeEntry(b *strings.Builder, term, meaning string) {
	line := "  " + term
	if len(line) >= helpIndent-1 {
		fmt.Fprintln(b, line)
		line = ""
	}
	for _, word := range strings.Fields(meaning) {
		if len(line)+1+len(word) > helpWidth {
			fmt.Fprintln(b, line)
			line = ""
		}
		line = fmt.Sprintf("%-*s %s", helpIndent-1, line, word)
	}
	fmt.Fprintln(b, line)
}
