package flags

import (
	"reflect"
	"slices"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/sample"
)

func TestEverySamplerHasItsFlags(t *testing.T) {
	got, err := mustParse(t, `--typical 0.1 --top-nsigma 2 --min-keep 3 --xtc-probability 0.4 --xtc-threshold 0.5 --dynatemp-range 6
		--dynatemp-exp 7 --repetition-penalty 8 --dry-multiplier 9 --dry-base 10 --dry-allowed-length 11 --dry-penalty-last-n 12`,
		`--dry-sequence-breaker \n --dry-sequence-breaker " --mirostat 2 --mirostat-ent 13 --adaptive-target 0.14 --adaptive-decay 0.15
		--samplers temp;top-k --min-tokens 16 --stop-token-ids 17,18 --max-predict 19`,
	).generation.request(gguf.Metadata{"general.sampling.mirostat_eta": float32(20), "general.sampling.sequence": "top_p"})
	want := engine.Request{MaxTokens: -1, MinTokens: 16, StopTokens: []int32{17, 18}, TokenCap: 19, Sampling: sample.Params{
		Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, RepeatLastN: 64, Seed: sample.RandomSeed,
		TypicalP: 0.1, TopNSigma: 2, MinKeep: 3, XTCProbability: 0.4, XTCThreshold: 0.5, DynamicRange: 6, DynamicExponent: 7, RepeatPenalty: 8,
		DRYMultiplier: 9, DRYBase: 10, DRYAllowedLength: 11, DRYLastN: 12, DRYBreakers: []string{"\n", `"`},
		Mirostat: 2, MirostatTau: 13, MirostatEta: 20, AdaptiveTarget: 0.14, AdaptiveDecay: 0.15, Order: sample.Order{sample.Temperature, sample.TopK},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
	}

	got, err = mustParse(t, "", "--sampling-seq tk --dry-sequence-breaker none").generation.request(nil)
	if p := got.Sampling; err != nil || !slices.Equal(p.Order, want.Sampling.Order) || len(p.DRYBreakers) > 0 {
		t.Errorf("got %+v, %v", p, err)
	}
	if _, err := Parse(nil, nil, []string{"--samplers", "top_k;tfs"}); err == nil {
		t.Error("an unknown sampler was accepted")
	}
}
