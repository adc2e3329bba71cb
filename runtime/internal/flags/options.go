// Package flags reads the runtime's command line: a mode, and the flags of llama.cpp's
// environment variables, the bundle and the user, in that order.
package flags

import (
	"errors"
	"math"

	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/startup"
)

// Options hold the value of every flag. The file of each feature defines its own.
type Options struct {
	// Notes tell the user of flags that have no effect.
	Notes []string

	Help, Version, Verbose, JSON bool
	Licenses, Unsecure           bool
	// Weights is the path of -m, and Completions the name of a shell.
	Weights, Completions string

	// Model is the part of Config that flags set directly.
	Model               loader.Config
	CPU                 cpu.Options
	GPU                 startup.Options
	PromptCache         string
	PromptCacheReadOnly bool

	Vision visionOptions
	// Draft is the path of -md.
	Draft    string
	Question questionOptions
	Batch    batchOptions
	// Session is the path of --session.
	Session    string
	Embed      embedOptions
	Tokenize   tokenizeOptions
	Prompt     promptOptions
	Server     serverOptions
	Models     modelsOptions
	Bench      benchOptions
	Perplexity perplexityOptions

	// start is the mode that a model is loaded for: the chosen one, or the one that doctor examines.
	mode, start *mode
	// environment and user are kept to be applied again for each model.
	environment []string
	user        layer
	// packed is what --help shows of the bundle's defaults.
	packed  layer
	foreign bool

	groups      []*flagGroup
	system      Text
	generation  generationOptions
	template    templateOptions
	hostExperts bool
}

// newOptions returns the built-in defaults, with every group of flags bound to
// them in the order of --help. A group that names no modes applies to all.
func newOptions() *Options {
	o := &Options{}
	o.groups = []*flagGroup{
		newGroup("Prompt", o.Prompt.define, ModeCompletion, ModeEmbed, ModeTokenize),
		newGroup("Escapes", o.Prompt.defineEscape, ModeCompletion, ModeChat, ModeBatch),
		newGroup("One answer", o.Question.define, ModeChat),
		newGroup("Session", o.defineSession, ModeChat),
		newGroup("System prompt", o.defineSystem, ModeChat, ModeServer, ModeBatch),
		newGroup("Chat template", o.template.define, ModeChat, ModeServer, ModeBatch),
		newGroup("Generation", o.generation.define, ModeChat, ModeCompletion, ModeServer, ModeBatch),
		newGroup("Constrained output", o.template.format.define, ModeChat, ModeCompletion, ModeServer, ModeBatch),
		newGroup("Server", o.Server.define, ModeServer),
		newGroup("Several models", o.Models.define, ModeServer),
		newGroup("Batch", o.defineBatch, ModeBatch),
		newGroup("Benchmark", o.Bench.define, ModeBench),
		newGroup("Perplexity", o.Perplexity.define, ModePerplexity),
		newGroup("Report", o.defineReport, ModeBench, ModePerplexity, ModeDoctor),
		newGroup("Prompt cache", o.definePromptCache, ModeChat, ModeCompletion, ModeBatch),
		newGroup("Embeddings", o.defineEmbedding, ModeServer, ModeEmbed, ModeDoctor),
		newGroup("Vectors", o.Embed.define, ModeEmbed),
		newGroup("Tokens", o.Tokenize.define, ModeTokenize),
		newGroup("Vision", o.defineVision),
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
	unbounded  = math.MaxInt32

	minPerplexityContext = 4
)

func (o *Options) defineReport(g *flagGroup) {
	g.BoolVar(&o.JSON, g.spelled("--json"), false, "print the result as one JSON object")
}

func (o *Options) defineGeneral(g *flagGroup) {
	g.StringVar(&o.Weights, g.spelled("-m --model"), "", "run the bundle's model of that `NAME`, or else the one in that file: a GGUF, bundle or llamafile")
	g.BoolVar(&o.Verbose, g.spelled("-v --verbose"), false, "say where the model runs and how much memory it takes")
	g.BoolVar(&o.Version, g.spelled("--version"), false, "print the version")
	g.BoolVar(&o.Licenses, g.spelled("--license --licenses"), false, "print the licences of the code by others in this program, and then the model's")
	g.Func(g.spelled("--completions"), "print a completion script for `SHELL`: bash, zsh or fish", o.setCompletions)
	g.BoolVar(&o.Help, g.spelled("-h --help"), false, "print this help; after a mode, only that mode's flags")
}

// onlyPrints reports that no mode is to run.
func (o *Options) onlyPrints() bool { return o.Help || o.Version || o.Licenses || o.Completions != "" }

// checkRunnable reports what the mode still lacks. Default arguments alone need
// not pass, since the user may supply the rest.
func (o *Options) checkRunnable() error {
	switch {
	case o.mode.name == ModeCompletion && !o.Prompt.Source.given:
		return errors.New("a completion needs a prompt: give -p TEXT or -f FILE")
	case o.mode.name == ModePerplexity && o.Perplexity.File == "":
		return errors.New("perplexity needs a text to score: give -f FILE")
	case o.mode.name == ModePerplexity && o.Model.Context != 0 && o.Model.Context < minPerplexityContext:
		return errors.New("perplexity scores the second half of each chunk: give -c 4 or more")
	case o.mode.name == ModeBench && o.Bench.Prompt == 0 && o.Bench.Generate == 0:
		return errors.New("bench has nothing to measure when -p and -n are both 0")
	}
	return nil
}

func (o *Options) defineConfinement(g *flagGroup) {
	g.BoolVar(&o.Unsecure, g.spelled("--unsecure"), false, "do not give up programs, connections and the server's files once the model is loaded")
	g.Bool(g.spelled("--confine-reads"), false, "accepted for llamafile's sake: the server always gives up reading files")
}
