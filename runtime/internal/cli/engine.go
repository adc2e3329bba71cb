package cli

import (
	"cmp"
	"errors"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/plan"
)

// engineOptions size the engine, in every mode.
type engineOptions struct {
	threads, context, rows int
	kernels                string
	keys, values           op.CacheType
	hostExperts            bool

	noSpeculation       bool
	promptCache         string
	promptCacheReadOnly bool

	embedding, reranking bool
	pooling              string
}

func (o *engineOptions) defineEngine(g *flagGroup) {
	g.integer(&o.threads, "-t --threads", 0, -1, maxThreads, "compute on `N` threads (default: one for each core)")
	g.integer(&o.context, "-c --ctx-size", 0, 0, maxContext,
		"cache `N` tokens, shared by all requests (default: the trained length, as far as memory allows)")
	g.integer(&o.rows, "-ub --ubatch-size", 512, 1, maxRows, "compute at most `N` tokens in one step")
	g.Func(g.spelled("-ctk --cache-type-k"), "cache keys as `TYPE` f16, or q8_0 in half the memory (default: f16)", cacheTypeSetter(&o.keys))
	g.Func(g.spelled("-ctv --cache-type-v"), "cache values as `TYPE` f16 or q8_0 (default: f16)", cacheTypeSetter(&o.values))
	g.BoolVar(&o.noSpeculation, g.spelled("--no-speculation"), false, "never compute ahead on guesses from the prompt; the output is the same")
	g.StringVar(&o.kernels, g.spelled("--cpu-kernels"), "", "use the kernels of instruction set `NAME`, such as avx2 or portable (default: the best)")
}

func (o *engineOptions) definePromptCache(g *flagGroup) {
	g.StringVar(&o.promptCache, g.spelled("--prompt-cache"), "", "keep the computed prompt in `FILE`, so that the next run starts from it")
	g.BoolVar(&o.promptCacheReadOnly, g.spelled("--prompt-cache-ro"), false, "read the prompt cache, but never write it")
}

func cacheTypeSetter(t *op.CacheType) func(string) error {
	return func(name string) error {
		switch name {
		case "f16":
			*t = op.CacheF16
		case "q8_0":
			*t = op.CacheQ8
		default:
			return errors.New("want f16 or q8_0")
		}
		return nil
	}
}

// shapeEngine completes what a mode asks of the plan, and returns the engine's
// options to go with it. A mode that sets the outputs has its own use for them.
func (o *engineOptions) shapeEngine(m *model.Model, shape *plan.Options) (engine.Options, error) {
	shape.TrainedContext, shape.Rows = m.TrainedContext, o.rows
	e := engine.Options{Logits: m.Width, Names: settingFlags}
	if m.Pooling != model.NoPooling {
		err := o.shapeEmbedding(m, shape, &e)
		return e, err
	}
	if e.Speculate = !o.noSpeculation && shape.Outputs == 0; e.Speculate {
		shape.Outputs = cmp.Or(shape.Spans, 1) + engine.MaxDraft
	}
	return e, nil
}
