package flags

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

func (o *Options) setCompletions(shell string) error {
	if !spelledAs("bash zsh fish", shell) {
		return errors.New("want bash, zsh or fish")
	}
	o.Completions = shell
	return nil
}

// A completion is a word that may begin an argument.
type completion struct {
	word, meaning string
	takesValue    bool
}

func (o *Options) completionWords() (words []completion) {
	add := func(c completion) {
		if !slices.ContainsFunc(words, func(other completion) bool { return other.word == c.word }) {
			words = append(words, c)
		}
	}
	for _, m := range modes() {
		for _, word := range m.words {
			add(completion{word: word, meaning: m.summary})
		}
	}
	for _, g := range o.groups {
		g.VisitAll(func(flag *pflag.Flag) {
			_, meaning := pflag.UnquoteUsage(flag)
			for _, spelling := range g.spellings[flag.Name] {
				if !flag.Hidden {
					add(completion{spelling, meaning, flag.NoOptDefVal == ""})
				}
			}
		})
	}
	return words
}

// CompletionScript returns what teaches a shell the modes and flags of a
// program. A flag's value completes as a file name.
func (o *Options) CompletionScript(program string) string {
	name, words := filepath.Base(program), o.completionWords()
	if o.Completions == "fish" {
		return fishScript(name, words)
	}
	var all, described, valued []string
	for _, c := range words {
		all, described = append(all, c.word), append(described, shellQuote(c.word+":"+c.meaning))
		if c.takesValue {
			valued = append(valued, c.word)
		}
	}
	if o.Completions == "zsh" {
		return fmt.Sprintf(zshScript, strings.Join(valued, "|"), strings.Join(described, "\n    "), shellQuote(name))
	}
	return fmt.Sprintf(bashScript, strings.Join(valued, "|"), strings.Join(all, " "), shellQuote(name))
}

const bashScript = `_mkbundle_runtime() {
  case $3 in
    %s) COMPREPLY=() ;;
    *) COMPREPLY=($(compgen -W '%s' -- "$2")) ;;
  esac
}
complete -o default -F _mkbundle_runtime -- %s
`

const zshScript = `_mkbundle_runtime() {
  case $words[CURRENT-1] in
    %s) _files; return ;;
  esac
  local -a choices=(
    %s
  )
  _describe 'mode or flag' choices
}
compdef _mkbundle_runtime %s
`

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func fishScript(name string, words []completion) string {
	quote := func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'" }
	var b strings.Builder
	for _, c := range words {
		option := "-f -a " + c.word
		if long, ok := strings.CutPrefix(c.word, "--"); ok {
			option = "-l " + long
		} else if short, ok := strings.CutPrefix(c.word, "-"); ok {
			option = "-o " + short
		}
		if c.takesValue {
			option += " -r -F"
		}
		fmt.Fprintf(&b, "complete -c %s %s -d %s\n", quote(name), option, quote(c.meaning))
	}
	return b.String()
}
