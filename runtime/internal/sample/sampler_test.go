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

func TestDrawsFollowLlamaCppsDistributions(t *testing.T) {
	var golden struct {
		Logits  []float32
		History []int32
		Cases   []struct {
			Name   string
			Params json.RawMessage
			Want   map[int32]float64
		}
	}
	data, err := os.ReadFile("testdata/distributions.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &golden); err != nil || len(golden.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	const draws = 10000
	var s Sampler
	for _, c := range golden.Cases {
		t.Run(c.Name, func(t *testing.T) {
			p := Defaults()
			if err := json.Unmarshal(c.Params, &p); err != nil {
				t.Fatal(err)
			}
			counts := map[int32]float64{}
			for p.Seed = range draws {
				token, err := s.Sample(slices.Clone(golden.Logits), golden.History, &p, nil)
				if err != nil || c.Want[token] == 0 {
					t.Fatalf("drew %d, %v; llama.cpp never does", token, err)
				}
				counts[token]++
			}
			for token, want := range c.Want {
				if deviation := math.Sqrt(draws * want * (1 - want)); !(math.Abs(counts[token]-draws*want) <= 4*deviation+1) {
					t.Errorf("drew token %d %v times, want about %.0f", token, counts[token], draws*want)
				}
			}
			if p.Temperature == 0 {
				return
			}
			// Counting is too coarse for small errors, so compare the weights too.
			if len(s.weights) != len(c.Want) {
				t.Fatalf("kept %d tokens, want %d", len(s.weights), len(c.Want))
			}
			before := 0.0
			for i, cumulative := range s.weights {
				token, got := s.candidates[i].Token, (cumulative-before)/s.weights[len(s.weights)-1]
				if !(math.Abs(got-c.Want[token]) < 1e-6) {
					t.Errorf("token %d has probability %v, want %v", token, got, c.Want[token])
				}
				before = cumulative
			}
		})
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
			got := new(Sampler).truncate(candidates, want[0].Score, &Params{TopP: topP})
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
