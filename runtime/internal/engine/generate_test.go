package engine

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/sample"
)

func TestHowRepliesEnd(t *testing.T) {
	for _, c := range []struct {
		name, says  string
		prompt, max int
		stop        []string
		text        string
		tokens      int
		finish      Finish
	}{
		{"end token", "héllo", 5, -1, nil, "héllo", 7, FinishEnd},
		{"length", "hello", 5, 3, nil, "hel", 3, FinishLength},
		{"no tokens", "hello", 5, 0, nil, "", 0, FinishLength},
		{"stop string", "one, two", 5, -1, []string{"", "x", ", t"}, "one", 6, FinishStop},
		{"stop string on the last token", "one.", 5, 4, []string{"."}, "one", 4, FinishStop},
		{"half a stop string is released", "one,", 5, -1, []string{", t"}, "one,", 5, FinishEnd},
		{"half a character", "a€", 5, 3, nil, "a\uFFFD", 3, FinishLength},
		{"context fills", "hello", 47, 1000, nil, "hel", 3, FinishContext},
		{"prompt fills the context", "hello", 50, 1000, nil, "", 0, FinishContext},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := &fakeRunner{}
			f.say(c.prompt, c.says)
			r := greedy(prompt(0, c.prompt), c.max)
			r.Stop = c.stop
			streamed := ""
			got, err := f.start(t, Options{Context: 50}).Generate(t.Context(), r, func(token Token) error {
				streamed += token.Text
				return nil
			})
			if err != nil || got.Text != c.text || streamed != c.text || got.Finish != c.finish || len(got.Tokens) != c.tokens {
				t.Errorf("got %+v, %v, streamed %q; want %q in %d tokens, finish %d", got, err, streamed, c.text, c.tokens, c.finish)
			}
			if got.Timings.Generated != c.tokens || got.Timings.Prompt != c.prompt || (got.StopString != "") != (c.finish == FinishStop) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestBannedTokensAreNeverSampled(t *testing.T) {
	f := &fakeRunner{}
	f.say(5, "ab")
	r := greedy(prompt(0, 5), 20)
	r.IgnoreEOS = true
	got := generate(t, f.start(t, Options{Suppress: []int32{'b', -1, 9999}}), r)
	if len(got.Tokens) != 20 || got.Tokens[0] != 'a' || slices.Contains(got.Tokens, 'b') || slices.Contains(got.Tokens, endToken) {
		t.Errorf("got tokens %v", got.Tokens)
	}
}

func TestInvalidRequestsNeverRun(t *testing.T) {
	f := &fakeRunner{}
	e := f.start(t, Options{Context: 50})
	for want, change := range map[string]func(*Request){
		"empty":           func(r *Request) { r.Prompt = nil },
		"token 257":       func(r *Request) { r.Prompt[1] = fakeTokens },
		"token -1":        func(r *Request) { r.Prompt[1] = -1 },
		"top-p":           func(r *Request) { r.Sampling.TopP = 2 },
		"names token 258": func(r *Request) { r.Sampling.Bias = []sample.Bias{{Token: 258}} },
		"65 stop strings": func(r *Request) { r.Stop = make([]string, MaxStops+1) },
		"1025 bytes":      func(r *Request) { r.Stop = []string{strings.Repeat("x", MaxStopBytes+1)} },
		"UTF-8":           func(r *Request) { r.Stop = []string{"\x82"} },
	} {
		r := greedy(prompt(0, 5), 1)
		change(&r)
		_, err := e.Generate(t.Context(), r, nil)
		if refusal, ok := errors.AsType[*RequestError](err); !ok || !strings.Contains(refusal.Reason, want) {
			t.Errorf("got %v, want a RequestError about %q", err, want)
		}
	}
	_, err := e.Generate(t.Context(), greedy(prompt(0, 51), 1), nil)
	if refusal, ok := errors.AsType[*ContextError](err); !ok || refusal.Tokens != 51 || refusal.Context != 50 {
		t.Errorf("got %v, want a ContextError", err)
	}
	if batches := f.take(); len(batches) > 0 {
		t.Errorf("ran %v", shapes(batches))
	}
}

func TestProbabilitiesAreTheModelsOwn(t *testing.T) {
	f := &fakeRunner{adjust: func(_ int, logits []float32) {
		for i := range logits {
			logits[i] = -100
		}
		logits['a'], logits['b'], logits['c'] = float32(math.Log(5)), float32(math.Log(3)), float32(math.Log(2))
	}}
	r := greedy(prompt(0, 5), 1)
	r.Probabilities, r.Sampling.Bias = 2, []sample.Bias{{Token: 'c', Add: 10}}
	var got Token
	if _, err := f.start(t, Options{}).Generate(t.Context(), r, func(token Token) error { got = token; return nil }); err != nil {
		t.Fatal(err)
	}
	near := func(logarithm float32, want float64) bool { return math.Abs(math.Exp(float64(logarithm))-want) < 1e-6 }
	if got.ID != 'c' || !near(got.LogProbability, 0.2) || len(got.Top) != 2 || got.Top[0].Token != 'a' || !near(got.Top[0].Score, 0.5) || !near(got.Top[1].Score, 0.3) {
		t.Errorf("got %+v", got)
	}
}

func TestNaNFailsOnlyItsRequest(t *testing.T) {
	f := &fakeRunner{adjust: func(position int, logits []float32) {
		if position == 7 {
			logits[3] = float32(math.NaN())
		}
	}}
	e := f.start(t, Options{})
	if got, err := e.Generate(t.Context(), greedy(prompt(0, 5), 10), nil); !errors.Is(err, sample.ErrNotFinite) || len(got.Tokens) != 3 || got.Finish != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
	generate(t, e, greedy(prompt(0, 10), 10))
}

func TestPromptsAreReusedToTheToken(t *testing.T) {
	f := &fakeRunner{}
	e := f.start(t, Options{})
	first := prompt(0, 70)
	turn := slices.Concat(first, generate(t, e, greedy(first, 10)).Tokens, prompt(1, 5))
	uncached := greedy(turn, 3)
	uncached.NoCache = true
	for i, c := range []struct {
		request Request
		cached  int
	}{
		{greedy(turn, 3), 79},
		{greedy(first, 3), 69},
		{greedy(slices.Concat(first[:45], prompt(2, 5)), 3), 45},
		{uncached, 0},
	} {
		got := generate(t, e, c.request)
		if got.Timings.Cached != c.cached || got.Timings.Prompt != len(c.request.Prompt)-c.cached || !slices.Equal(got.Tokens, f.expectReply(c.request)) {
			t.Errorf("request %d: got %+v, want %d cached and tokens %v", i, got, c.cached, f.expectReply(c.request))
		}
	}
}

func TestUnseededRequestsDiffer(t *testing.T) {
	e := (&fakeRunner{}).start(t, Options{})
	r := Request{Prompt: prompt(0, 5), MaxTokens: 30, Sampling: sample.Defaults()}
	if a, b := generate(t, e, r), generate(t, e, r); slices.Equal(a.Tokens, b.Tokens) {
		t.Errorf("both replies are %v", a.Tokens)
	}
}

func TestNothingIsAllocatedPerToken(t *testing.T) {
	const tokens = 1000
	e := (&fakeRunner{quiet: true}).start(t, Options{})
	r := Request{Prompt: prompt(0, 5), MaxTokens: tokens, Sampling: sample.Defaults(), Stop: []string{"never said"}}
	r.Sampling.RepeatPenalty = 1.1
	// What remains is slices doubling, and a little for each page.
	if allocations := testing.AllocsPerRun(2, func() { generate(t, e, r) }); allocations > tokens/5 {
		t.Errorf("%v allocations for %d tokens", allocations, tokens)
	}
}

// A script allows only its own text, and then the end.
type script struct {
	rest    string
	mayEnd  bool // at any point
	failure error
}

func (s *script) Allows(token int32) bool {
	return (s.rest == "" || s.mayEnd) && token == endToken || s.rest != "" && token == int32(s.rest[0])
}

func (s *script) Mask(logits []float32) {
	for token := range logits {
		if !s.Allows(int32(token)) {
			logits[token] = float32(math.Inf(-1))
		}
	}
}

func (s *script) Accept(int32) error {
	s.rest = s.rest[1:]
	return s.failure
}

func TestAConstraintSteersTheReply(t *testing.T) {
	const text = "to be or not to be, to be or not to go"
	e := (&fakeRunner{}).start(t, Options{Speculate: true})
	r := seeded([]int32(text+text), -1, 1)
	r.Constraint, r.IgnoreEOS, r.Spell = &script{rest: text + "!"}, true, []int32{'!'}
	if got := generate(t, e, r); got.Text != text+"<33>" || got.Finish != FinishEnd || got.Timings.Accepted == 0 {
		t.Errorf("got %+v", got)
	}
	r.Constraint = &script{rest: text, failure: errors.New("too deep")}
	if _, err := e.Generate(t.Context(), r, nil); !errors.As(err, new(*RequestError)) || err.Error() != "too deep" {
		t.Errorf("got %#v", err)
	}
}

func TestIgnoreEOSHoldsWhereAConstraintCanGoOn(t *testing.T) {
	f := &fakeRunner{}
	f.say(5, "a")
	r := seeded(prompt(0, 5), -1, 1)
	r.Constraint, r.IgnoreEOS = &script{rest: "abc", mayEnd: true}, true
	if got := generate(t, f.start(t, Options{}), r); got.Text != "abc" || got.Finish != FinishEnd {
		t.Errorf("got %+v", got)
	}
}

func TestProgressComesBeforeTheFirstToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := (&fakeRunner{before: func(*backend.Batch) error { time.Sleep(time.Second); return nil }}).start(t, Options{})
		generate(t, e, greedy(prompt(0, 50), 0))
		var got []Progress
		r := greedy(prompt(0, 200), 3)
		r.Progress = func(p Progress) { got = append(got, p) }
		var want []Progress
		for i, done := range []int{50, 114, 178, 200} {
			want = append(want, Progress{Done: done, Cached: 50, Total: 200, Elapsed: time.Duration(i) * time.Second})
		}
		_, err := e.Generate(t.Context(), r, func(Token) error {
			if !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}
