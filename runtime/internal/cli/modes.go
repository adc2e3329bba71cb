package cli

import (
	"context"
	"slices"
)

// A mode is one thing that the runtime can do.
type mode struct {
	name string
	// words choose the mode, wherever they stand among the arguments.
	words []string
	// foreign are llamafile's and llama.cpp's further words for it, which --help leaves out.
	foreign string
	// summary is its line in --help.
	summary string
	run     func(*app, context.Context) error
}

// The names of the modes that other files refer to.
const (
	modeChat       = "chat"
	modeCompletion = "completion"
	modeServer     = "server"
	modeEmbed      = "embed"
	modeTokenize   = "tokenize"
	modeBench      = "bench"
	modePerplexity = "perplexity"
	modeDoctor     = "doctor"
)

// modes returns every mode, in the order of --help.
func modes() []mode {
	return []mode{
		{modeChat, []string{"chat", "--chat"}, "-cnv --conversation -st --single-turn", "talk to the model (the default), or with -p or -f answer once", (*app).chat},
		{modeCompletion, []string{"--cli"}, "-no-cnv --no-conversation", "continue the text of -p or -f, which alone imply this mode", (*app).complete},
		{modeServer, []string{"--server"}, "--v2", "serve a web page, and the OpenAI, Anthropic and llama.cpp APIs", (*app).serve},
		{modeEmbed, []string{"embed"}, "", "print the embedding of a text, as JSON", (*app).embed},
		{modeTokenize, []string{"tokenize"}, "", "print the token ids of a text, as JSON", (*app).tokenize},
		{modeBench, []string{"bench"}, "", "measure prefill and decode speed", (*app).bench},
		{modePerplexity, []string{"perplexity"}, "", "score the text of -f", (*app).perplexity},
		{modeDoctor, []string{"doctor"}, "", "say what the model would run on, and why not on more", (*app).doctor},
	}
}

// findMode returns the first mode that matches, or nil.
func findMode(matches func(mode) bool) *mode {
	all := modes()
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return &all[i]
	}
	return nil
}

func modeNamed(name string) *mode {
	return findMode(func(m mode) bool { return m.name == name })
}

func modeChosenBy(word string) *mode {
	return findMode(func(m mode) bool { return slices.Contains(m.words, word) || spelledAs(m.foreign, word) })
}

func modeWords() (words []string) {
	for _, m := range modes() {
		words = append(words, m.words...)
	}
	return words
}
