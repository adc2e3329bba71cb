package flags

import (
	"errors"
	"slices"

	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
)

func (o *Options) defineEngine(g *flagGroup) {
	g.integer(&o.CPU.Threads, "-t --threads", 0, -1, maxThreads, "compute on `N` threads (default: one for each core)")
	g.integer(&o.Model.Context, "-c --ctx-size", 0, 0, maxContext,
		"cache `N` tokens, shared by all requests (default: the trained length, as far as memory allows)")
	g.integer(&o.Model.Rows, "-ub --ubatch-size", loader.DefaultRows, 1, loader.MaxRows, "compute at most `N` tokens in one step")
	g.Func(g.spelled("-ctk --cache-type-k"), "cache keys as `TYPE` f16, or q8_0 in half the memory (default: f16)", cacheTypeSetter(&o.Model.Keys))
	g.Func(g.spelled("-ctv --cache-type-v"), "cache values as `TYPE` f16 or q8_0 (default: f16)", cacheTypeSetter(&o.Model.Values))
	g.BoolVar(&o.Model.NoSpeculation, g.spelled("--no-speculation"), false, "never compute ahead on guesses; the output is the same")
	g.StringVar(&o.Draft, g.spelled("-md --model-draft"), "", "guess ahead with the small model, MTP head or assistant in `FILE` (default: the bundle's)")
	g.StringVar(&o.CPU.Kernels, g.spelled("--cpu-kernels"), "", "use the kernels of instruction set `NAME`, such as avx2 or portable (default: the best)")
}

func (o *Options) definePromptCache(g *flagGroup) {
	g.StringVar(&o.PromptCache, g.spelled("--prompt-cache"), "", "keep the computed prompt in `FILE`, so that the next run starts from it")
	g.BoolVar(&o.PromptCacheReadOnly, g.spelled("--prompt-cache-ro"), false, "read the prompt cache, but never write it")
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

func (o *Options) defineEmbedding(g *flagGroup) {
	g.BoolVar(&o.Model.Embedding, g.spelled("--embedding --embeddings"), false,
		"compute embeddings and generate no text (default: if that is what the model is for)")
	g.BoolVar(&o.Model.Reranking, g.spelled("--rerank --reranking"), false, "score documents against a query; fails unless the model is a reranker")
	g.Func(g.spelled("--pooling"), "pool the vectors of a text's tokens by `METHOD` mean, cls or last; also none and rank (default: the model's)", o.setPooling)
}

func (o *Options) setPooling(name string) error {
	pooling := model.Pooling(slices.Index(loader.PoolingNames, name))
	if pooling < 0 {
		return errors.New("want none, mean, cls, last or rank")
	}
	o.Model.Pooling = &pooling
	return nil
}
