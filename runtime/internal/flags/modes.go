package flags

import (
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
}

// The names of the modes.
const (
	ModeChat       = "chat"
	ModeCompletion = "completion"
	ModeServer     = "server"
	ModeBatch      = "batch"
	ModeEmbed      = "embed"
	ModeTokenize   = "tokenize"
	ModeBench      = "bench"
	ModePerplexity = "perplexity"
	ModeDoctor     = "doctor"
)

// Mode returns the name of the chosen mode.
func (o *Options) Mode() string { return o.mode.name }

// Start returns the name of the mode that a model is loaded for. For doctor that is the one which it examines.
func (o *Options) Start() string { return o.start.name }

// modes returns every mode, in the order of --help.
func modes() []mode {
	return []mode{
		{ModeChat, []string{"chat", "--chat"}, "-cnv --conversation -st --single-turn", `talk to the model, or answer once: chat "QUESTION"`},
		{ModeCompletion, []string{"--cli"}, "-no-cnv --no-conversation", "continue the text of -p or -f, which alone imply this mode"},
		{ModeServer, []string{"--server"}, "--v2", "serve a web page, and the OpenAI, Anthropic and llama.cpp APIs"},
		{ModeBatch, []string{"batch"}, "", "answer each line of the input on its own, as JSON lines"},
		{ModeEmbed, []string{"embed"}, "", "print the embedding of a text, as JSON"},
		{ModeTokenize, []string{"tokenize"}, "", "print the token ids of a text, as JSON"},
		{ModeBench, []string{"bench"}, "", "measure prefill and decode speed"},
		{ModePerplexity, []string{"perplexity"}, "", "score the text of -f"},
		{ModeDoctor, []string{"doctor"}, "", "say what the model would run on, and why not on more"},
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
