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
	// summary is its line in --help. A mode without one is hidden.
	summary string
	run     func(*app, context.Context) error
}

// The names of the modes that other files refer to.
const (
	modeChat       = "chat"
	modeCompletion = "completion"
	modeServer     = "server"
	modeBench      = "bench"
	modePerplexity = "perplexity"
	modeDoctor     = "doctor"
)

// modes returns every mode, in the order of --help.
func modes() []mode {
	return []mode{
		{modeChat, []string{"chat", "--chat"}, "talk to the model, a turn for each line (the default)", (*app).chat},
		{modeCompletion, []string{"--cli"}, "continue the text of -p or -f, which imply this mode", (*app).complete},
		{modeServer, []string{"--server"}, "serve the OpenAI and llama.cpp HTTP APIs", (*app).serve},
		{modeBench, []string{"bench"}, "measure prefill and decode speed", (*app).bench},
		{modePerplexity, []string{"perplexity"}, "score the text of -f", (*app).perplexity},
		{modeDoctor, []string{"doctor"}, "say what the model would run on, and why not on more", (*app).doctor},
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
	return findMode(func(m mode) bool { return slices.Contains(m.words, word) })
}
