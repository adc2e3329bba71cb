package sample

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mkbundle/internal/gguf"
)

// pieces is a vocabulary whose first three tokens are control tokens, and whose third ends a reply.
type pieces []string

func (p pieces) Spelling(token int32) string      { return p[token] }
func (pieces) IsEndOfGeneration(token int32) bool { return token == 2 }

func (p pieces) Piece(token int32) string {
	if token < 3 {
		return ""
	}
	return p[token]
}

// A recording is what llama.cpp's chain did with some inputs.
type recording struct {
	Params
	Logits   []float32
	History  []int32
	Samplers *string
	steps    []recordedStep
}

type recordedStep struct {
	Drew int32
	Want map[int32]float64
}

func recordings(t *testing.T) (map[string]*recording, pieces) {
	var golden struct {
		Pieces pieces
		Inputs json.RawMessage
		Cases  []struct {
			Name   string
			Params json.RawMessage
			Steps  []recordedStep
		}
	}
	data, err := os.ReadFile("testdata/distributions.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &golden); err != nil || len(golden.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	all := map[string]*recording{}
	for _, c := range golden.Cases {
		r := &recording{Params: Defaults(), steps: c.Steps}
		if err := errors.Join(json.Unmarshal(golden.Inputs, r), json.Unmarshal(c.Params, r)); err != nil {
			t.Fatal(err)
		}
		if r.Samplers != nil {
			r.Order, _ = ParseOrder(strings.Split(*r.Samplers, ""))
		}
		all[c.Name] = r
	}
	return all, golden.Pieces
}

// Mirostat and adaptive-p are told of llama.cpp's draws, so that their states must follow its.
func TestTheChainLeavesLlamaCppsDistributions(t *testing.T) {
	all, vocabulary := recordings(t)
	for name, r := range all {
		s, d := Sampler{Vocabulary: vocabulary}, new(chain)
		for i, step := range r.steps {
			if err := s.weigh(d, slices.Clone(r.Logits), r.History, &r.Params, nil); err != nil {
				t.Fatal(name, err)
			}
			if possible := slices.DeleteFunc(d.softmax(), func(p float64) bool { return p == 0 }); len(possible) != len(step.Want) {
				t.Errorf("%s, step %d: kept %v, want %v", name, i, d.candidates, step.Want)
			}
			for j, got := range d.softmax() {
				if token := d.candidates[j].Token; !(math.Abs(got-step.Want[token]) < 1e-6) {
					t.Errorf("%s, step %d: token %d has probability %v, want %v", name, i, token, got, step.Want[token])
				}
			}
			s.feedback.learn(d, max(0, slices.IndexFunc(d.candidates, func(c Candidate) bool { return c.Token == step.Drew })))
		}
	}
}

func TestDrawsFollowLlamaCppsDistributions(t *testing.T) {
	const draws = 4000
	all, vocabulary := recordings(t)
	for name, r := range all {
		counts, wanted := map[int32]float64{}, r.steps[0].Want
		for r.Seed = range draws {
			token, err := (&Sampler{Vocabulary: vocabulary}).Sample(slices.Clone(r.Logits), r.History, &r.Params, nil)
			if err != nil || wanted[token] == 0 {
				t.Fatalf("%s: drew %d, %v; llama.cpp never does", name, token, err)
			}
			counts[token]++
		}
		for token, want := range wanted {
			if deviation := math.Sqrt(draws * want * (1 - want)); !(math.Abs(counts[token]-draws*want) <= 4*deviation+1) {
				t.Errorf("%s: drew token %d %v times, want about %.0f", name, token, counts[token], draws*want)
			}
		}
	}
}

func TestXTCActsAsOftenAsAsked(t *testing.T) {
	p, excluded := Params{RepeatPenalty: 1, TopP: 1, XTCProbability: 0.3, XTCThreshold: 0.1}, 0
	for p.Seed = range 2000 {
		if token, _ := new(Sampler).Sample([]float32{1, 0}, nil, &p, nil); token == 1 {
			excluded++
		}
	}
	if excluded < 520 || excluded > 680 { // four standard deviations
		t.Errorf("the top choice was excluded %d times in 2000, want about 600", excluded)
	}
}

func TestAnyChainChoosesAnAllowedToken(t *testing.T) {
	_, vocabulary := recordings(t)
	rapid.Check(t, func(t *rapid.T) {
		number := func(values ...float32) float32 { return rapid.SampledFrom(values).Draw(t, "number") }
		anything := func() float32 { return number(0, 1e-40, 0.5, 1, 7, -3, math.MaxFloat32, -math.MaxFloat32) }
		fraction := func() float32 { return number(0, 1e-40, 0.3, 1) }
		count := func(most int) int { return rapid.IntRange(0, most).Draw(t, "count") }
		p := Params{
			Temperature: anything(), TopK: count(70), TopP: fraction(), MinP: fraction(), TypicalP: fraction(), TopNSigma: anything(),
			MinKeep: count(70), XTCProbability: fraction(), XTCThreshold: fraction(), DynamicRange: anything(), DynamicExponent: number(0, 1, 1e30),
			RepeatLastN: -1, RepeatPenalty: number(1e-40, 1, 1e38), PresencePenalty: number(0, 1, -math.MaxFloat32),
			DRYMultiplier: anything(), DRYBase: anything(), DRYAllowedLength: count(3), DRYLastN: -1, DRYBreakers: []string{"", "b"},
			Mirostat: max(0, count(8)-6), MirostatTau: anything(), MirostatEta: anything(), AdaptiveTarget: fraction(),
			Order: rapid.SliceOfN(rapid.SampledFrom([]Stage("edskypmxtia")), 0, maxStages).Draw(t, "order"),
			Bias:  []Bias{Ban(0), {2, LastResort}},
		}
		s, history := Sampler{Vocabulary: vocabulary}, []int32{}
		for range 8 {
			logits := rapid.SliceOfN(rapid.Float32Range(-30, 30), 64, 64).Draw(t, "logits")
			chosen, top, err := s.SampleAmong(logits, history, &p, &sieve{step: 3}, 3)
			if err != nil || chosen.Token%3 != 0 || chosen.Token == 0 || !(chosen.Score <= top[0].Score && top[0].Score <= 0) {
				t.Fatalf("got %v among %v, %v", chosen, top, err)
			}
			history = append(history, chosen.Token)
		}
	})
}

func TestOrdersHaveLlamaCppsSpellings(t *testing.T) {
	order, unknown := ParseOrder([]string{"Top-K", "nucleus", "typical_p", "minp", "tfs_z", "temp", "e", ""})
	if got := strings.Join(order.Names(), " "); got != "top_k top_p typ_p min_p temperature penalties" || !slices.Equal(unknown, []string{"tfs_z"}) {
		t.Errorf("got %s, and %q unknown", got, unknown)
	}
}

// Neighbouring seeds and positions must not draw related numbers.
func TestUniformIsEvenAlongSeedsAndPositions(t *testing.T) {
	const draws, side = 64000, 8
	for name, nth := range map[string]func(int) float64{
		"seeds":     func(i int) float64 { return uniform(int64(i), 5) },
		"positions": func(i int) float64 { return uniform(5, i) },
		"diagonal":  func(i int) float64 { return uniform(int64(i), draws*2-i) },
	} {
		var pairs [side * side]float64
		for i := range draws {
			pairs[int(nth(2*i)*side)*side+int(nth(2*i+1)*side)]++
		}
		chiSquared := 0.0
		for _, count := range pairs {
			const want = draws / (side * side)
			chiSquared += (count - want) * (count - want) / want
		}
		if !(chiSquared < 103.4) { // the 99.9th percentile for 63 degrees of freedom
			t.Errorf("%s: chi-squared is %v", name, chiSquared)
		}
	}
}

func TestTopPAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, spread := range []float64{0, 0.01, 1, 4, 30} {
		for _, topP := range []float32{0, 0.3, 0.95, 0.9999} {
			candidates, missing := make([]Candidate, 3001), 0.0
			for i := range candidates {
				candidates[i] = Candidate{int32(i), float32(random.NormFloat64() * spread)}
				missing += math.Exp(float64(candidates[i].Score)) * float64(topP)
			}
			want := slices.SortedFunc(slices.Values(candidates), likelierFirst)
			for i, c := range want {
				if missing -= math.Exp(float64(c.Score)); missing <= 0 {
					want = want[:i+1]
					break
				}
			}
			got := new(chain).truncate(candidates, want[0].Score, topP, 0)
			if slices.SortFunc(got, likelierFirst); !slices.Equal(got, want) {
				t.Errorf("top-p %v at a spread of %v keeps %d tokens, want %d", topP, spread, len(got), len(want))
			}
		}
	}
}

func TestLargestAgreesWithSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		logits := rapid.SliceOfN(rapid.SampledFrom([]float32{negativeInfinity, -3, -1, 0, 0.5, 2, 7}), 1, 100).Draw(t, "logits")
		k := rapid.IntRange(1, 110).Draw(t, "k")
		want, _ := allowed(nil, logits)
		slices.SortFunc(want, likelierFirst)
		if got, err := largest(nil, logits, k); err != nil || !slices.Equal(got, want[:min(k, len(want))]) {
			t.Fatalf("got %v, %v; want the first %d of %v", got, err, k, want)
		}
	})
}

func TestBrokenLogitsAreAnError(t *testing.T) {
	var s Sampler
	for _, p := range []Params{Defaults(), {RepeatPenalty: 1}, {Temperature: 1, TopP: 1, RepeatPenalty: 1}} {
		for _, broken := range []float64{math.NaN(), math.Inf(1)} {
			for position := range 50 {
				logits := make([]float32, 50)
				logits[position] = float32(broken)
				if _, _, err := Top(logits, 3); !errors.Is(err, ErrNotFinite) {
					t.Fatalf("Top with %v at %d: got %v", broken, position, err)
				}
				if _, err := s.Sample(logits, nil, &p, nil); !errors.Is(err, ErrNotFinite) {
					t.Fatalf("%+v with %v at %d: got %v", p, broken, position, err)
				}
			}
		}
		p.Bias = []Bias{Ban(0), Ban(1)}
		if _, err := s.Sample([]float32{1, 2}, nil, &p, nil); !errors.Is(err, ErrAllBanned) {
			t.Errorf("%+v: got %v", p, err)
		}
	}
}

func TestExtremeSettingsDoNotBlameTheModel(t *testing.T) {
	p := Defaults()
	p.RepeatPenalty, p.FrequencyPenalty = 1e-44, math.MaxFloat32
	p.Bias = []Bias{{1, math.MaxFloat32}, {1, math.MaxFloat32}}
	if got, err := new(Sampler).Sample([]float32{-3, 2, 1}, []int32{0, 0, 1, 1}, &p, nil); got != 1 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestAWindowOfMinusOneIsTheWholeHistory(t *testing.T) {
	history := append([]int32{0}, slices.Repeat([]int32{2}, 500)...)
	for window, want := range map[int]int32{500: 0, -1: 1} {
		p := Params{RepeatLastN: window, RepeatPenalty: 2}
		if got, err := new(Sampler).Sample([]float32{3, 2, 1}, history, &p, nil); got != want || err != nil {
			t.Errorf("window %d: got %d, %v; want %d", window, got, err, want)
		}
	}
}

func TestCheckNamesTheSetting(t *testing.T) {
	nan := float32(math.NaN())
	for want, change := range map[string]func(*Params){
		"temperature is NaN":        func(p *Params) { p.Temperature = nan },
		"top-p is 1.5":              func(p *Params) { p.TopP = 1.5 },
		"min-p is -0.1":             func(p *Params) { p.MinP = -0.1 },
		"repeat penalty is 0":       func(p *Params) { p.RepeatPenalty = 0 },
		"presence penalty is -Inf":  func(p *Params) { p.PresencePenalty = negativeInfinity },
		"frequency penalty is NaN":  func(p *Params) { p.FrequencyPenalty = nan },
		"repeat-last-n is -2":       func(p *Params) { p.RepeatLastN = -2 },
		"names token 10":            func(p *Params) { p.Bias = []Bias{Ban(9), Ban(10)} },
		"bias of token 3 is +Inf; ": func(p *Params) { p.Bias = []Bias{{3, -negativeInfinity}} },
	} {
		p := Defaults()
		change(&p)
		if err := p.Check(10); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestModelDefaults(t *testing.T) {
	p, err := ModelDefaults(gguf.Metadata{"general.sampling.temp": float32(0.6), "general.sampling.top_k": int32(20)})
	if err != nil || p.Temperature != 0.6 || p.TopK != 20 || p.TopP != Defaults().TopP {
		t.Errorf("got %+v, %v", p, err)
	}
	if _, err := ModelDefaults(gguf.Metadata{"general.sampling.top_p": float32(7)}); err == nil {
		t.Error("a top-p of 7 was accepted")
	}
}

func BenchmarkSample(b *testing.B) {
	logits := make([]float32, 150000)
	for i := range logits {
		logits[i] = float32(rand.NormFloat64() * 3)
	}
	for name, p := range map[string]Params{
		"defaults":   Defaults(),
		"greedy":     {RepeatPenalty: 1},
		"top-p only": {Temperature: 1, TopP: 0.95, RepeatPenalty: 1},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var s Sampler
			for b.Loop() {
				if _, err := s.Sample(logits, nil, &p, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
