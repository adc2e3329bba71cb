package flags

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"mkbundle/internal/argfile"
	"mkbundle/internal/suggest"
)

// A layer is one list of arguments, the bundle's defaults or the user's, cut
// into its mode and its flags. What a flag means is not known before the mode is.
type layer struct {
	mode *mode
	// words are all that named a mode. The last one counts.
	words []string
	flags []argument
	// notes are about flags that were accepted and have no effect.
	notes []string
}

type argument struct {
	spelling, value string
	// pinned is set after "...", where a default argument overrides the user's.
	pinned bool
}

func spelledAs(spellings, spelling string) bool {
	return slices.Contains(strings.Fields(spellings), spelling)
}

func (l layer) has(spellings string) bool {
	return slices.ContainsFunc(l.flags, func(a argument) bool { return spelledAs(spellings, a.spelling) })
}

func (l layer) hasPrompt() bool { return l.has(promptSpellings + " " + fileSpellings) }

// scan pairs each flag with its value and picks out the mode. As in llama.cpp,
// underscores in a long flag equal dashes.
func (o *Options) scan(args []string) (layer, error) {
	var l layer
	var questions []argument
	for pinned := false; len(args) > 0; {
		word := args[0]
		args = args[1:]
		switch m := modeChosenBy(word); {
		case m != nil:
			l.mode, l.words = m, append(l.words, word)
			continue
		case word == argfile.Rest:
			pinned = true
			continue
		case word == "--": // Other programs need it before their flags; nothing here does.
			continue
		}

		spelling, value, hasValue := strings.Cut(word, "=")
		spelling = strings.ReplaceAll(spelling, "_", "-")
		takes, absent, known := o.valueOf(spelling)
		switch {
		case !known && (!strings.HasPrefix(word, "-") || strings.ContainsFunc(spelling, unicode.IsSpace)):
			questions = append(questions, argument{"--prompt", word, pinned})
			continue
		case !known:
			return l, o.unknown(word, spelling)
		case hasValue:
		case len(args) > 0 && takes(args[0]):
			value, args = args[0], args[1:]
		case absent != "":
			value = absent
		default:
			return l, fmt.Errorf("%s needs a value", spelling)
		}
		l.flags = append(l.flags, argument{spelling, value, pinned})
	}
	if err := o.checkQuestions(l, questions); err != nil {
		return l, err
	}
	l.flags = append(l.flags, questions...)
	return l, o.translate(&l)
}

// checkQuestions allows one word that is neither a mode nor a flag, which the mode word "chat" takes for -p.
func (o *Options) checkQuestions(l layer, questions []argument) error {
	switch {
	case len(questions) == 0:
		return nil
	case !slices.Contains(l.words, ModeChat) || l.mode.name != ModeChat:
		return o.unknown(questions[0].value, questions[0].value)
	case len(questions) > 1:
		return fmt.Errorf("%.60q follows the question %.60q; put the whole question in quotes", questions[1].value, questions[0].value)
	case l.has(promptSpellings):
		return fmt.Errorf("%.60q would be a second question, beside that of -p; put the whole question in quotes", questions[0].value)
	}
	return nil
}

// valueOf tells which words a flag takes as its value, and its value without one, if it may have none.
func (o *Options) valueOf(spelling string) (takes func(string) bool, absent string, known bool) {
	if _, flag := o.lookup(spelling, nil); flag != nil {
		return func(string) bool { return flag.NoOptDefVal == "" }, flag.NoOptDefVal, true
	}
	foreign, known := findForeign(spelling)
	return foreign.takes, foreign.absent(), known
}

func (o *Options) unknown(word, spelling string) error {
	candidates := modeWords()
	if strings.HasPrefix(word, "-") {
		for _, g := range o.groups {
			candidates = append(candidates, slices.Sorted(maps.Keys(g.names))...)
		}
	}
	guess := suggest.Closest(spelling, candidates)
	switch {
	case strings.HasPrefix(word, "-") && guess != "":
		return fmt.Errorf("unknown flag %.60q; did you mean %s?", word, guess)
	case strings.HasPrefix(word, "-"):
		return fmt.Errorf("unknown flag %.60q", word)
	case guess != "":
		return fmt.Errorf("%q is neither a mode nor a flag; did you mean %s?", word, guess)
	}
	return fmt.Errorf("%.60q is neither a mode nor a flag; a prompt goes after -p, and a question after chat, in quotes", word)
}
