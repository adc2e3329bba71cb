package engine

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"mkbundle/runtime/internal/backend"
)

func TestEndingsThatARequestSets(t *testing.T) {
	const code = "a\n  b\n\t c\n d\n"
	for name, c := range map[string]struct {
		says   string
		change func(*Request)
		want   string
		finish Finish
	}{
		"a stop token":         {"abc", func(r *Request) { r.StopTokens = []int32{'c'} }, "ab", FinishEnd},
		"a cap":                {"abc", func(r *Request) { r.TokenCap, r.MinTokens = 2, 9 }, "ab", FinishLength},
		"a cap on no limit":    {"abc", func(r *Request) { r.TokenCap, r.MaxTokens = 2, -1 }, "ab", FinishLength},
		"less than the cap":    {"abc", func(r *Request) { r.TokenCap, r.MaxTokens = 2, 1 }, "a", FinishLength},
		"an outdented line":    {code, func(r *Request) { r.MinIndent = 2 }, "a\n  b\n\t c\n ", FinishLength},
		"no outdented line":    {code, func(r *Request) { r.MinIndent = 1 }, code, FinishEnd},
		"an empty line":        {"a\n\n b", func(r *Request) { r.MinIndent = 1 }, "a\n", FinishLength},
		"held text":            {"a\nb", func(r *Request) { r.MinIndent, r.Stop = 1, []string{"\nx"} }, "a\n", FinishLength},
		"time that is up":      {code, func(r *Request) { r.TimeLimit = time.Nanosecond }, "a\n", FinishLength},
		"time to spare":        {code, func(r *Request) { r.TimeLimit = time.Hour }, code, FinishEnd},
		"an early stop string": {"a.b.c", func(r *Request) { r.MinTokens, r.Stop = 2, []string{"."} }, "a.b", FinishStop},
	} {
		f := &fakeRunner{before: func(*backend.Batch) error { time.Sleep(time.Millisecond); return nil }} // for a coarse clock
		f.say(3, c.says)
		r := greedy(prompt(0, 3), 50)
		c.change(&r)
		if got := generate(t, f.start(t, Options{}), r); got.Text != c.want || got.Finish != c.finish {
			t.Errorf("%s: got %q and finish %d, want %q and %d", name, got.Text, got.Finish, c.want, c.finish)
		}
	}
}

func TestMinTokensPutsOffEveryEnding(t *testing.T) {
	f := &fakeRunner{adjust: func(_ int, logits []float32) { logits[endToken], logits['s'], logits['x'] = 100, 90, 80 }}
	r := greedy(prompt(0, 3), 50)
	r.MinTokens, r.StopTokens = 4, []int32{'s'}
	if got := generate(t, f.start(t, Options{}), r); got.Text != "xxxx" || got.Finish != FinishEnd {
		t.Errorf("got %+v", got)
	}
}

func TestAMeterEndsAReply(t *testing.T) {
	full, seen := errors.New("full"), 0
	r := greedy(prompt(0, 3), 50)
	r.Meter = func(Token) error {
		if seen++; seen > 5 {
			return full
		}
		return nil
	}
	if got, err := (&fakeRunner{}).start(t, Options{}).Generate(context.Background(), r, nil); !errors.Is(err, full) || len(got.Tokens) != 5 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAPromptsScoresDoNotDependOnTheCache(t *testing.T) {
	for name, limits := range layouts {
		f := &fakeRunner{limits: limits}
		e, start := f.start(t, Options{Speculate: true}), prompt(0, 100)
		generate(t, e, greedy(start, 1)) // cached, but without scores
		for i, c := range []struct {
			tokens []int32
			top    int
			reused int // by a model that can resume anywhere
		}{
			{start, 2, 0}, {start, 2, 99}, {append(start[:70:70], 1, 2, 3), 2, 69}, {start, 3, 0}, {start[:1], 2, 0},
		} {
			var scores []Token
			r := greedy(c.tokens, 3)
			r.Probabilities, r.Scored = c.top, func(s []Token) { scores = s }
			got := generate(t, e, r)
			if len(scores) != len(c.tokens)-1 || !slices.Equal(got.Tokens, f.expectReply(r)) || name == "full" && got.Timings.Cached != c.reused {
				t.Fatalf("%s, prompt %d: got %d scores and %+v", name, i, len(scores), got)
			}
			for position, token := range scores {
				logits, sum := f.expectLogits(c.tokens[:position+1])[:fakeTokens], 0.0
				for _, logit := range logits {
					sum += math.Exp(float64(logit))
				}
				want := float64(logits[c.tokens[position+1]]) - math.Log(sum)
				if !(math.Abs(float64(token.LogProbability)-want) < 1e-5) || len(token.Top) != c.top || logits[token.Top[0].Token] != slices.Max(logits) {
					t.Fatalf("%s, prompt %d: position %d has %+v, want %v", name, i, position, token, want)
				}
			}
		}
	}
}
