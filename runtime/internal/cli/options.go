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
	// unused lists the user's flags that mean nothing to the mode.
	unused []string

	help, version, verbose, json bool

	engineOptions
	prompt     promptOptions
	generation generationOptions
	template   templateOptions
	system     string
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
		newGroup("Prompt", o.prompt.define, modeCompletion),
		newGroup("Chat", o.defineChat, modeChat),
		newGroup("Chat template", o.template.define, modeChat, modeServer),
		newGroup("Generation", o.generation.define, modeChat, modeCompletion, modeServer),
		newGroup("Server", o.server.define, modeServer),
		newGroup("Benchmark", o.bench.define, modeBench),
		newGroup("Perplexity", o.perplexity.define, modePerplexity),
		newGroup("Report", o.defineReport, modeBench, modePerplexity, modeDoctor),
		newGroup("Prompt cache", o.definePromptCache, modeChat, modeCompletion),
		newGroup("Embeddings", o.defineEmbedding, modeServer),
		newGroup("Engine", o.defineEngine),
		newGroup("GPU", o.defineGPU),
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
	g.BoolVar(&o.verbose, g.spelled("-v --verbose"), false, "say where the model runs and how much memory it takes")
	g.BoolVar(&o.version, g.spelled("--version"), false, "print the version")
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
