package flags

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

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
			if m.name == namedMode(o.packed, layer{}).name {
				m.summary += " (the default)"
			}
			writeEntry(&b, strings.Join(m.words, ", "), m.summary)
		}
		fmt.Fprintf(&b, helpExamples, command)
	}
	packed := o.packedValues()
	for _, g := range o.groups {
		if g.HasAvailableFlags() && (o.mode == nil || g.appliesTo(o.mode)) {
			g.writeHelp(&b, o.mode == nil, packed)
		}
	}
	o.writePacked(&b, "Packed defaults", o.packed)
	return b.String()
}

// ModelUsage returns the section of --help with a model's own default arguments, if it has any.
func ModelUsage(name string, own []string) string {
	var b strings.Builder
	o := newOptions()
	l, _ := o.scan(own) // A run reports any mistake.
	o.writePacked(&b, "Packed defaults of "+name, l)
	return b.String()
}

func (o *Options) writePacked(b *strings.Builder, title string, l layer) {
	if len(l.words)+len(l.flags) == 0 {
		return
	}
	fmt.Fprintf(b, "\n%s:\n", title)
	if len(l.words) > 0 {
		fmt.Fprintf(b, "  %s\n", strings.Join(l.words, " "))
	}
	for _, a := range l.flags {
		line := a.spelling + " " + a.shownValue()
		if _, flag := o.lookup(a.spelling, l.mode); flag != nil && flag.NoOptDefVal != "" {
			line = strings.TrimSuffix(a.spelling+"="+a.value, "="+flag.NoOptDefVal)
		}
		if a.pinned {
			line += " (pinned)"
		}
		fmt.Fprintf(b, "  %s\n", line)
	}
}

// packedValues returns what the bundle's defaults make of each flag that they set.
func (o *Options) packedValues() map[*pflag.Flag]string {
	values := map[*pflag.Flag]string{}
	for _, a := range o.packed.flags {
		_, flag := o.lookup(a.spelling, o.packed.mode)
		if _, isList := flag.Value.(pflag.SliceValue); isList && values[flag] != "" {
			values[flag] += ", " + a.shownValue()
		} else {
			values[flag] = a.shownValue()
		}
	}
	return values
}

// shownValue is short, safe on a terminal, and never a key.
func (a argument) shownValue() string {
	const longest = 60
	switch {
	case a.spelling == "--api-key":
		return "(hidden)"
	case utf8.RuneCountInString(a.value) > longest:
		return fmt.Sprintf("%.*q...", longest, a.value)
	case a.value == "" || strings.ContainsFunc(a.value, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		return fmt.Sprintf("%q", a.value)
	}
	return a.value
}

func (g *flagGroup) writeHelp(b *strings.Builder, nameModes bool, packed map[*pflag.Flag]string) {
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
		if shown, isPacked := packed[flag]; isPacked {
			text, _, _ = strings.Cut(text, " (default")
			text += " (packed default: " + shown + ")"
		} else if !isZero && !strings.Contains(text, "(default") {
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
