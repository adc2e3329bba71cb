package engine

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
)

// onTheCPU runs a test for a model with each kind of state. start returns an
// engine with an empty cache, which must be closed before the next is started.
func onTheCPU(t *testing.T, test func(t *testing.T, start func(speculate bool) *Engine)) {
	for architecture, cache := range map[string]op.CacheType{"llama": op.CacheF16, "gemma3": op.CacheQ8, "qwen35": op.CacheF16} {
		t.Run(architecture, func(t *testing.T) {
			file := testmodel.File(testmodel.Options{Architecture: architecture, Width: 128, Type: quant.Q8_0})
			m, err := model.Load(file, model.Options{Keys: cache, Values: cache})
			if err != nil {
				t.Fatal(err)
			}
			device, err := cpu.New(cpu.Options{Threads: 2})
			if err != nil {
				t.Fatal(err)
			}
			defer device.Close()
			runner, err := plan.Load(t.Context(), m.Program, device, nil, plan.Options{Context: 320, Rows: 48, Spans: 8, Outputs: 16})
			if err != nil {
				t.Fatal(err)
			}
			defer runner.Close()
			test(t, func(speculate bool) *Engine {
				e, err := New(runner, byteVocabulary{}, Options{Logits: m.Vocab, Speculate: speculate})
				if err != nil {
					t.Fatal(err)
				}
				return e
			})
		})
	}
}

// replies returns the tokens of some clients' requests, with their probabilities.
// The bias makes them repeat themselves, so that there is something to guess.
func replies(t *testing.T, e *Engine, clients ...int) [][]Token {
	var requests []Request
	for _, client := range clients {
		r := seeded(slices.Concat(prompt(client%3, 5+9*client), slices.Repeat([]int32{7}, 20)), 50, int64(client))
		r.IgnoreEOS, r.Probabilities = true, 2
		r.Sampling.Bias = []sample.Bias{{Token: 7, Add: 2 * float32(client)}}
		requests = append(requests, r)
	}
	tokens := make([][]Token, len(clients))
	_, err := e.GenerateAll(t.Context(), requests, func(i int, token Token) error {
		tokens[i] = append(tokens[i], token)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return tokens
}

// Each request runs cold and then warm, and at last among all the others in a
// pool that holds two of them. Not one bit of a probability may differ.
func TestSeededRepliesOnTheCPUIgnoreLoad(t *testing.T) {
	onTheCPU(t, func(t *testing.T, start func(bool) *Engine) {
		clients := []int{0, 1, 2, 3, 4, 5, 6, 7}
		var alone [][]Token
		for _, client := range clients {
			e := start(false)
			alone = append(alone, replies(t, e, client)...)
			if !reflect.DeepEqual(replies(t, e, client), alone[client:]) || e.Stats().CachedTokens == 0 {
				t.Errorf("client %d got another reply when warm, or nothing was cached: %+v", client, e.Stats())
			}
			e.Close()
		}
		e := start(true)
		defer e.Close()
		if !reflect.DeepEqual(replies(t, e, clients...), alone) {
			t.Error("the replies differ under load")
		}
		if s := e.Stats(); s.Preemptions == 0 || s.AcceptedTokens == 0 || s.AcceptedTokens == s.DraftedTokens {
			t.Errorf("not every path was taken: %+v", s)
		}
	})
}

// leaveAfter returns a context that ends when that many more stages have asked whether to go on.
func leaveAfter(t *testing.T, e *Engine, stages int) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	if err := e.queue.between(func(s *scheduler) error {
		s.batch.Abandoned = func() bool {
			if stages--; stages == 0 {
				cancel()
			}
			return s.allLeft()
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// The leaver starts from part of a cached page, and goes at one stage after another of its batches.
func TestLeavingWithinABatchSpoilsNothing(t *testing.T) {
	onTheCPU(t, func(t *testing.T, start func(bool) *Engine) {
		r := seeded(slices.Concat(prompt(0, 10), prompt(1, 100)), 3, 1)
		r.IgnoreEOS, r.Probabilities = true, 2
		reply := func(ctx context.Context, e *Engine) (tokens []Token, err error) {
			_, err = e.Generate(ctx, r, func(token Token) error {
				tokens = append(tokens, token)
				return nil
			})
			return tokens, err
		}
		e := start(false)
		want, _ := reply(t.Context(), e)
		e.Close()
		for stages := 1; stages < 45; stages += 4 {
			e = start(false)
			generate(t, e, greedy(prompt(0, 20), 1))
			before := e.Stats().PromptTokens
			if _, err := reply(leaveAfter(t, e, stages), e); !errors.Is(err, context.Canceled) {
				t.Errorf("leaving after %d stages: got %v", stages, err)
			}
			_ = e.queue.between(func(s *scheduler) error { s.report(); return nil }) // waits for the batch
			if s := e.Stats(); s.LivePages > 0 || stages == 1 && s.PromptTokens > before {
				t.Errorf("leaving after %d stages: the batch went on, or pages are held: %+v", stages, s)
			}
			if got, err := reply(t.Context(), e); err != nil || len(got) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("after a client left at stage %d: got %v, %v, want %v", stages, got, err, want)
			}
			e.Close()
		}
	})
}

func TestSavedStateOnTheCPUGivesTheSameReply(t *testing.T) {
	onTheCPU(t, func(t *testing.T, start func(bool) *Engine) {
		e := start(true)
		replies(t, e, 6)
		want := replies(t, e, 7)
		var state bytes.Buffer
		err := e.SaveState(&state, StateKey{})
		replies(t, e, 8)
		e.Close()
		if err != nil {
			t.Fatal(err)
		}

		e = start(true)
		defer e.Close()
		if _, err := e.LoadState(&state, StateKey{}); err != nil {
			t.Fatal(err)
		}
		if got := replies(t, e, 7); !reflect.DeepEqual(got, want) || e.Stats().CachedTokens < 80 {
			t.Errorf("got another reply, or too little of %+v", e.Stats())
		}
	})
}
