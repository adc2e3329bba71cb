package flags

import (
	"errors"
	"fmt"
	"strings"
)

// The flags that belong to one mode, or to a few.

// The flags that imply a completion.
const (
	promptSpellings = "-p --prompt"
	fileSpellings   = "-f --file"
)

type promptOptions struct {
	Source Text
	escape bool
}

func (o *promptOptions) define(g *flagGroup) {
	g.Func(g.spelled(promptSpellings), "use `TEXT`", o.Source.setText)
	g.Func(g.spelled(fileSpellings), "use the text in `FILE`; - is standard input", o.Source.setFile)
}

func (o *promptOptions) defineEscape(g *flagGroup) {
	g.BoolVar(&o.escape, g.spelled("-e --escape"), false, `read \n, \r, \t, \', \" and \\ in the prompt and stop strings as escapes`)
}

// Unescape reads the escapes in a text, if -e asks for that.
func (o *promptOptions) Unescape(text string) string {
	if !o.escape {
		return text
	}
	return strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\'`, `'`, `\"`, `"`, `\\`, `\`).Replace(text)
}

// UnescapeAll is Unescape for each of the texts.
func (o *promptOptions) UnescapeAll(texts []string) (read []string) {
	for _, text := range texts {
		read = append(read, o.Unescape(text))
	}
	return read
}

const (
	systemSpellings     = "-sys --system-prompt"
	systemFileSpellings = "-sysf --system-prompt-file"
)

func (o *Options) defineSystem(g *flagGroup) {
	g.Func(g.spelled(systemSpellings), "open the conversation with the system message `TEXT`", o.system.setText)
	g.Func(g.spelled(systemFileSpellings), "read that message from `FILE`", o.system.setFile)
	g.BoolVar(&o.Model.LockSystem, g.spelled("--lock-system-prompt"), false, "have the server drop clients' system messages, and refuse raw prompts")
}

// UserGaveSystem reports whether the system prompt is from the command line, and not from a bundle.
func (o *Options) UserGaveSystem() bool {
	return o.user.has(systemSpellings + " " + systemFileSpellings)
}

func (o *Options) defineSession(g *flagGroup) {
	g.Func(g.spelled("--session"), "go on with the chat in `FILE`, if there is one, and save it there after each turn", func(path string) error {
		if o.Session = path; path == "" || path == "-" {
			return errors.New("want the name of a file")
		}
		return nil
	})
}

// questionOptions make a chat answer once.
type questionOptions struct {
	Text, File Text
	Images     []string
}

func (o *questionOptions) define(g *flagGroup) {
	g.Func(g.spelled(promptSpellings), "answer `TEXT`, after any piped input, and exit; -p may be left out", o.Text.setText)
	g.Func(g.spelled(fileSpellings), "take `FILE` in place of piped input, answer and exit; - is standard input", o.File.setFile)
	g.StringArrayVar(&o.Images, g.spelled(imageSpelling), nil, "show the model the image in `FILE`, with the first message; may be repeated")
}

// Given reports whether there is a question.
func (o *questionOptions) Given() bool { return o.Text.given || o.File.given }

type batchOptions struct {
	// Input and Output are paths, and empty for the standard streams.
	Input, Output string
	Instruction   string
	AllText       bool
}

const batchParallel = 16

func (o *Options) defineBatch(g *flagGroup) {
	g.StringVar(&o.Batch.Input, g.spelled(fileSpellings), "", "answer the lines of `FILE` (default: standard input)")
	g.StringVar(&o.Batch.Output, g.spelled("-o --output"), "", "write to `FILE`, and go on after the lines that it already answers")
	g.StringVar(&o.Batch.Instruction, g.spelled(promptSpellings), "", "put `TEXT` after each line of text")
	g.BoolVar(&o.Batch.AllText, g.spelled("--text"), false, "take a line that starts with { as text too, and not as a request")
	g.integer(&o.Server.parallel, parallelSpellings, 0, -1, maxParallel, fmt.Sprintf("answer `N` lines at once (default: %d)", batchParallel))
}

type embedOptions struct {
	Lines      bool
	Norm       int
	PromptName string
}

func (o *embedOptions) define(g *flagGroup) {
	const euclidean, largest = 2, 16
	g.BoolVar(&o.Lines, g.spelled("--lines"), false, "take each line as a text of its own")
	g.StringVar(&o.PromptName, g.spelled("--prompt-name"), "", "put the model's prompt of this `NAME`, such as query or document, before each text")
	g.integer(&o.Norm, "--embd-normalize", euclidean, -1, largest, "scale to length 1 in the p-norm `N`; -1 does not, and 0 scales to int16")
}

type tokenizeOptions struct{ Pieces, Count, NoBOS, NoSpecial bool }

func (o *tokenizeOptions) define(g *flagGroup) {
	g.BoolVar(&o.Pieces, g.spelled("--pieces"), false, "print a line for each token, with its text")
	g.BoolVar(&o.Count, g.spelled("--count"), false, "print only how many tokens there are")
	g.BoolVar(&o.NoBOS, g.spelled("--no-bos"), false, "leave out the tokens that the model puts around a text")
	g.BoolVar(&o.NoSpecial, g.spelled("--no-parse-special"), false, "read the spelling of a control token as plain text")
}

type benchOptions struct {
	Prompt, Generate, Depth, Repetitions int
	Profiled                             bool
}

func (o *benchOptions) define(g *flagGroup) {
	g.integer(&o.Prompt, "-p --n-prompt", 512, 0, maxContext, "time a prompt of `N` tokens; 0 skips the test")
	g.integer(&o.Generate, "-n --n-gen", 128, 0, maxContext, "time the generation of `N` tokens; 0 skips the test")
	g.integer(&o.Depth, "-d --n-depth", 0, 0, maxContext, "start each test with `N` tokens in the cache")
	g.integer(&o.Repetitions, "-r --repetitions", 5, 1, unbounded, "repeat each test `N` times")
	g.BoolVar(&o.Profiled, g.spelled("--profile"), false, "run each test once more, and show the time of each op on the CPU")
}

type perplexityOptions struct {
	File   string
	Chunks int
}

func (o *perplexityOptions) define(g *flagGroup) {
	g.StringVar(&o.File, g.spelled(fileSpellings), "", "score the text in `FILE`, in chunks of -c tokens, 512 by default")
	g.integer(&o.Chunks, "--chunks", -1, -1, unbounded, "score only the first `N` chunks (default: all)")
}
