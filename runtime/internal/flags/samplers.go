package flags

import (
	"fmt"
	"strconv"
	"strings"

	"mkbundle/runtime/internal/sample"
)

const breakerFlag = "dry-sequence-breaker"

// defineMoreSampling has the samplers that are off by default, and the order of all.
func defineMoreSampling(g *flagGroup, p *sample.Params) {
	g.number(&p.TypicalP, "--typical --typical-p", 0, 1, "keep the most typical tokens up to a total probability of `X`")
	g.number(&p.TopNSigma, "--top-nsigma --top-n-sigma", -1, maxPenalty, "keep the logits within `X` standard deviations of the best; -1 keeps all")
	g.integer(&p.MinKeep, "--min-keep", p.MinKeep, 0, unbounded, "let top-p, min-p, typical and XTC leave no fewer than `N` tokens")
	g.number(&p.XTCProbability, "--xtc-probability", 0, 1, "exclude the top choices with probability `X`")
	g.number(&p.XTCThreshold, "--xtc-threshold", 0, 1, "count a token of probability `X` as a top choice")
	g.number(&p.DynamicRange, "--dynatemp-range", 0, maxPenalty, "move the temperature by up to `X` with the entropy")
	g.number(&p.DynamicExponent, "--dynatemp-exp", 0, maxPenalty, "raise that entropy to the power `X`")

	g.number(&p.DRYMultiplier, "--dry-multiplier", 0, maxPenalty, "subtract `X` from the logit of a token that extends a repetition")
	g.number(&p.DRYBase, "--dry-base", 0, maxPenalty, "multiply that by `X` for each further token of the repetition")
	g.integer(&p.DRYAllowedLength, "--dry-allowed-length", p.DRYAllowedLength, 0, unbounded, "allow repetitions of `N` tokens")
	g.integer(&p.DRYLastN, "--dry-penalty-last-n", p.DRYLastN, -1, unbounded, "seek repetitions in the last `N` tokens; -1 is all")
	g.Var(&breakersValue{list: &p.DRYBreakers}, g.spelled("--"+breakerFlag), "let no repetition span `TEXT`; may be repeated, or none")

	g.integer(&p.Mirostat, "--mirostat", p.Mirostat, 0, 2, "sample by Mirostat, version `N`, and temperature alone")
	g.number(&p.MirostatTau, "--mirostat-tau --mirostat-ent", 0, maxPenalty, "have Mirostat aim at a surprise of `X` bits")
	g.number(&p.MirostatEta, "--mirostat-eta --mirostat-lr", 0, maxPenalty, "give Mirostat the learning rate `X`")
	g.number(&p.AdaptiveTarget, "--adaptive-target", -1, 1, "have adaptive_p, if --samplers has it, favour tokens of probability `X`")
	g.number(&p.AdaptiveDecay, "--adaptive-decay", 0, 0.99, "let adaptive_p's average decay by `X` a token")
	g.Var((*orderValue)(&p.Order), g.spelled("--sampling-seq --sampler-seq --samplers"), "run the samplers in `LIST`, by name or by letter")
}

// A breakersValue replaces the default list with its first text.
type breakersValue struct {
	list  *[]string
	given bool
}

func (v *breakersValue) Set(text string) error {
	if !v.given || text == "none" {
		*v.list, v.given = nil, true
	}
	if unescaped, err := strconv.Unquote(`"` + text + `"`); err == nil {
		text = unescaped
	}
	if text != "none" {
		*v.list = append(*v.list, text)
	}
	return nil
}

func (v *breakersValue) String() string { return fmt.Sprintf("%q", *v.list) }

func (*breakersValue) Type() string { return "TEXT" }

type orderValue sample.Order

func (v *orderValue) Set(text string) error {
	names := strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == ',' })
	order, unknown := sample.ParseOrder(names)
	if len(names) == 1 && len(unknown) == 1 {
		order, unknown = sample.ParseOrder(strings.Split(text, ""))
	}
	if len(unknown) > 0 {
		return fmt.Errorf("want names such as %s, or letters such as kpt", strings.Join(sample.Order(nil).Names(), ";"))
	}
	*v = orderValue(order)
	return nil
}

func (v *orderValue) String() string { return strings.Join(sample.Order(*v).Names(), ";") }

func (*orderValue) Type() string { return "LIST" }
