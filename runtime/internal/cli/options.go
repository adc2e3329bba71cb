package cli

import (
	"errors"
	"math"

	"mkbundle/runtime/internal/startup"
)

// options holds the value of every flag. The file of each feature defines its own.
type options struct {
	mode   *mode
	groups []*flagGroup
	// notes tell the user of flags that have no effect.
	notes []string

	help, version, verbose, json bool
	unsecure                     bool

	// weights is the path of -m, and completions the name of a shell.
	weights, completions string
	// system is the text of systemSource, once the run has begun.
	system       string
	systemSource textSource

	engineOptions
	question   questionOptions
	embed      embedOptions
	tokenize   tokenizeOptions
	prompt     promptOptions
	generation generationOptions
	template   templateOptions
	server     serverOptions
	bench      benchOptions
	perplexity perplexityOptions
	gpu        startup.Options
}

// newOptions returns the built-in defaults, with every group of flags bound to
// them in the order of --help. A group that names no modes applies to all.
func newOptions() *options {
	o := &options{}
	o.groups = []*flagGroup{
		newGroup("Prompt", o.prompt.define, modeCompletion, modeEmbed, modeTokenize),
		newGroup("Escapes", o.prompt.defineEscape, modeCompletion),
		newGroup("One answer", o.question.define, modeChat),
		newGroup("System prompt", o.defineSystem, modeChat, modeServer),
		newGroup("Chat template", o.template.define, modeChat, modeServer),
		newGroup("Generation", o.generation.define, modeChat, modeCompletion, modeServer),
		newGroup("Constrained output", o.template.format.define, modeChat, modeCompletion, modeServer),
		newGroup("Server", o.server.define, modeServer),
		newGroup("Benchmark", o.bench.define, modeBench),
		newGroup("Perplexity", o.perplexity.define, modePerplexity),
		newGroup("Report", o.defineReport, modeBench, modePerplexity, modeDoctor),
		newGroup("Prompt cache", o.definePromptCache, modeChat, modeCompletion),
		newGroup("Embeddings", o.defineEmbedding, modeServer, modeEmbed, modeDoctor),
		newGroup("Vectors", o.embed.define, modeEmbed),
		newGroup("Tokens", o.tokenize.define, modeTokenize),
		newGroup("Engine", o.defineEngine),
		newGroup("GPU", o.defineGPU),
		newGroup("Confinement", o.defineConfinement),
		newGroup("General", o.defineGeneral),
	}
	return o
}

// Bounds that catch a slip of the finger before it becomes an allocation.
const (
	maxThreads = 1024
	maxContext = 1 << 24
	maxRows    = 1 << 14
	unbounded  = math.MaxInt32
)

func (o *options) defineReport(g *flagGroup) {
	g.BoolVar(&o.json, g.spelled("--json"), false, "print the result as one JSON object")
}

func (o *options) defineGeneral(g *flagGroup) {
	g.StringVar(&o.weights, g.spelled("-m --model"), "", "run the model in `FILE`, a GGUF, bundle or llamafile, instead of the packed one")
	g.BoolVar(&o.verbose, g.spelled("-v --verbose"), false, "say where the model runs and how much memory it takes")
	g.BoolVar(&o.version, g.spelled("--version"), false, "print the version")
	g.Func(g.spelled("--completions"), "print a completion script for `SHELL`: bash, zsh or fish", o.setCompletions)
	g.BoolVar(&o.help, g.spelled("-h --help"), false, "print this help; after a mode, only that mode's flags")
}

// checkRunnable reports what the mode still lacks. Default arguments alone need
// not pass, since the user may supply the rest.
func (o *options) checkRunnable() error {
	switch {
	case o.mode.name == modeCompletion && !o.prompt.source.given:
		return errors.New("a completion needs a prompt: give -p TEXT or -f FILE")
	case o.mode.name == modePerplexity && o.perplexity.file == "":
		return errors.New("perplexity needs a text to score: give -f FILE")
	case o.mode.name == modePerplexity && o.context != 0 && o.context < minPerplexityContext:
		return errors.New("perplexity scores the second half of each chunk: give -c 4 or more")
	case o.mode.name == modeBench && o.bench.prompt == 0 && o.bench.generate == 0:
		return errors.New("bench has nothing to measure when -p and -n are both 0")
	}
	return nil
}
