package engine

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/backend"
)

func TestAChatResumesWhateverTheModelKeeps(t *testing.T) {
	for name, limits := range layouts {
		f := &fakeRunner{limits: limits}
		e := f.start(t, Options{})
		first := prompt(0, 300)
		reply := generate(t, e, greedy(first, 400)).Tokens
		for _, c := range []struct {
			what   string
			prompt []int32
			least  int
		}{
			{"the next turn", slices.Concat(first, reply, prompt(1, 20)), 699},
			{"undoing it", slices.Concat(first, reply, prompt(2, 20)), 699},
			{"a turn without the reply's reasoning", slices.Concat(first[:297], reply[390:], prompt(1, 20)), 292},
			{"regenerating", first, 292},
		} {
			r := greedy(c.prompt, 10)
			if got := generate(t, e, r); got.Timings.Cached < c.least || !slices.Equal(got.Tokens, f.expectReply(r)) {
				t.Errorf("%s, %s: got %+v, want %d cached and %v", name, c.what, got, c.least, f.expectReply(r))
			}
		}
	}
}

func TestANewQuestionReusesTheDocument(t *testing.T) {
	for name, limits := range layouts {
		e := (&fakeRunner{limits: limits}).start(t, Options{})
		generate(t, e, greedy(slices.Concat(prompt(0, 1500), prompt(1, 60)), 300))
		if got := generate(t, e, greedy(slices.Concat(prompt(0, 1500), prompt(2, 60)), 1)); got.Timings.Cached < 1300 {
			t.Errorf("%s: reused %d tokens", name, got.Timings.Cached)
		}
	}
}

func TestSimultaneousRequestsComputeTheirPrefixOnce(t *testing.T) {
	for name, limits := range layouts {
		f := &fakeRunner{limits: limits}
		e := f.start(t, Options{})
		var requests []Request
		for i := range 4 {
			requests = append(requests, seeded(slices.Concat(prompt(0, 205), prompt(1+i, 50)), 20, int64(i)))
		}
		streamed := make([][]int32, len(requests))
		results, err := e.GenerateAll(t.Context(), requests, func(i int, token Token) error {
			if streamed[i] = append(streamed[i], token.ID); (token.Finish != 0) != (len(streamed[i]) == 20) {
				t.Errorf("token %d has finish %d", len(streamed[i]), token.Finish)
			}
			return nil
		})
		// Less than a page is not worth waiting for.
		if computed := e.Stats().PromptTokens; err != nil || computed >= 205+4*50+3*backend.PageTokens {
			t.Errorf("%s: computed %d prompt tokens, %v", name, computed, err)
		}
		for i, r := range requests {
			if want := f.expectReply(r); !slices.Equal(results[i].Tokens, want) || !slices.Equal(streamed[i], want) {
				t.Errorf("%s: reply %d is %v, streamed as %v; want %v", name, i, results[i].Tokens, streamed[i], want)
			}
		}
	}
}

func savedState(t *testing.T, layout string, r Request) []byte {
	e := (&fakeRunner{limits: layouts[layout]}).start(t, Options{})
	generate(t, e, greedy(prompt(5, 100), 5)) // so that the numbers differ from a new engine's
	generate(t, e, r)
	var state bytes.Buffer
	if err := e.SaveState(&state, StateKey{1}); err != nil {
		t.Fatal(err)
	}
	return state.Bytes()
}

func TestSavedStateResumesInANewEngine(t *testing.T) {
	r := seeded(prompt(0, 300), 200, 1)
	for name, limits := range layouts {
		f := &fakeRunner{limits: limits}
		e := f.start(t, Options{})
		if tokens, err := e.LoadState(bytes.NewReader(savedState(t, name, r)), StateKey{1}); tokens != 499 || err != nil {
			t.Fatalf("%s: loaded %d tokens, %v", name, tokens, err)
		}
		if got := generate(t, e, r); got.Timings.Cached < 292 || !slices.Equal(got.Tokens, f.expectReply(r)) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestStaleOrDamagedStateLeavesNothingBehind(t *testing.T) {
	r := greedy(prompt(0, 50), 3)
	state := savedState(t, "both", r)
	f := &fakeRunner{limits: layouts["both"]}
	e := f.start(t, Options{})
	refuse := func(state []byte, key StateKey, want string) {
		t.Helper()
		if _, err := e.LoadState(bytes.NewReader(state), key); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want an error about %q", err, want)
		}
	}
	refuse(state, StateKey{2}, "another model")
	refuse(savedState(t, "both", greedy(prompt(0, 2000), 1))[:len(stateMagic)+60], StateKey{1}, "damaged")
	for i := 0; i < len(state); i += 1 + i/100 {
		refuse(state[:i], StateKey{1}, "damaged")
		flipped := slices.Clone(state)
		flipped[i] ^= 0x81
		refuse(flipped, StateKey{1}, "")
	}
	if got := generate(t, e, r); got.Timings.Cached != 0 || !slices.Equal(got.Tokens, f.expectReply(r)) {
		t.Errorf("got %+v", got)
	}
	if _, err := e.LoadState(strings.NewReader("Dear diary"), StateKey{1}); !errors.Is(err, ErrNotState) {
		t.Errorf("got %v, want ErrNotState", err)
	}
}
