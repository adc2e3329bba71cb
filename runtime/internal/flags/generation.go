package flags

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/sample"
)

// generationOptions say how tokens are chosen and when to stop.
type generationOptions struct {
	maxTokens, tokenCap, minTokens int
	stopTokens                     []int32
	stop                           []string
	ignoreEOS                      bool
	sampling                       sample.Params
	group                          *flagGroup
}

func (o *generationOptions) define(g *flagGroup) {
	o.group = g
	// llama.cpp has -1 for no limit and -2 for a full context. Both end there.
	g.integer(&o.maxTokens, "-n --predict --n-predict", -1, -2, unbounded,
		"generate at most `N` tokens (default: until the model stops or the context is full)")
	g.integer(&o.tokenCap, "--max-predict", 0, 0, unbounded, "end every reply at `N` tokens, whatever a request asks for; 0 is no cap")
	g.integer(&o.minTokens, "--min-tokens", 0, 0, unbounded, "do not let a reply end before `N` tokens")
	g.Int32SliceVar(&o.stopTokens, g.spelled("--stop-token-ids"), nil, "also end a reply at the token ids in `LIST`")
	g.StringArrayVar(&o.stop, g.spelled("-r --reverse-prompt"), nil, "stop before `TEXT`; may be repeated")
	g.BoolVar(&o.ignoreEOS, g.spelled("--ignore-eos"), false, "never choose a token that ends the text")
	o.sampling = sample.Defaults()
	defineSampling(g, &o.sampling)
}

// maxPenalty is far beyond any useful temperature or penalty.
const maxPenalty = 1000

// defineSampling binds the sampling flags to p, whose values are their defaults.
func defineSampling(g *flagGroup, p *sample.Params) {
	g.number(&p.Temperature, "--temp --temperature", 0, maxPenalty, "divide logits by `X`; 0 always takes the likeliest token")
	g.integer(&p.TopK, "--top-k", p.TopK, -1, unbounded, "keep the `N` likeliest tokens; 0 keeps all")
	g.number(&p.TopP, "--top-p", 0, 1, "keep the likeliest tokens up to a total probability of `X`")
	g.number(&p.MinP, "--min-p", 0, 1, "keep the tokens that are at least `X` times as likely as the best")
	g.number(&p.RepeatPenalty, "--repetition-penalty --repeat-penalty", 0.001, maxPenalty, "divide the logits of recent tokens by `X`")
	g.number(&p.PresencePenalty, "--presence-penalty", -maxPenalty, maxPenalty, "subtract `X` from the logits of recent tokens")
	g.number(&p.FrequencyPenalty, "--frequency-penalty", -maxPenalty, maxPenalty, "subtract `X` for each recent use of a token")
	g.integer(&p.RepeatLastN, "--repeat-last-n", p.RepeatLastN, -1, unbounded, "count the last `N` tokens as recent; -1 counts all")
	g.Var((*seedValue)(&p.Seed), g.spelled("-s --seed"), "seed the sampler with `N` (default: a random seed)")
	defineMoreSampling(g, p)
}

// request returns the settings of a request without a prompt. Sampling flags
// override the model's general.sampling keys, which override the defaults.
func (o *generationOptions) request(metadata gguf.Metadata) (engine.Request, error) {
	params, err := sample.ModelDefaults(metadata)
	if err != nil {
		return engine.Request{}, err
	}
	overlay := newGroup("", func(g *flagGroup) { defineSampling(g, &params) })
	for name := range overlay.spellings {
		if given := o.group.Lookup(name); given.Changed && name == breakerFlag {
			params.DRYBreakers = o.sampling.DRYBreakers // a list, which Set would add to
		} else if given.Changed {
			if err := overlay.Set(name, given.Value.String()); err != nil {
				return engine.Request{}, err
			}
		}
	}
	// An empty -r clears the stop strings that a bundle was packed with.
	stop := slices.DeleteFunc(slices.Clone(o.stop), func(s string) bool { return s == "" })
	return engine.Request{
		MaxTokens: o.maxTokens, TokenCap: o.tokenCap, MinTokens: o.minTokens,
		Sampling: params, Stop: stop, StopTokens: o.stopTokens, IgnoreEOS: o.ignoreEOS,
	}, nil
}

type seedValue int64

func (v *seedValue) Set(text string) error {
	seed, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seed < sample.RandomSeed {
		return errors.New("want a whole number, or -1 for a random seed")
	}
	// llama.cpp's seeds are 32 bits wide, and it prints its -1 like this.
	if seed == math.MaxUint32 {
		seed = sample.RandomSeed
	}
	*v = seedValue(seed)
	return nil
}

func (v *seedValue) String() string { return strconv.FormatInt(int64(*v), 10) }

func (*seedValue) Type() string { return "N" }
