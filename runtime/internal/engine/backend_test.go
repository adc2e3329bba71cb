package engine

import (
	"reflect"
	"sync"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/internal/testmodel"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
)

// Each request runs alone on an empty cache, and then twice among all the others
// in a pool that holds two of them. Not one bit of a probability may differ.
func TestSeededRepliesOnTheCPUIgnoreLoad(t *testing.T) {
	m, err := model.Load(testmodel.File(testmodel.Options{Width: 128, Type: quant.Q8_0}), model.Options{})
	if err != nil {
		t.Fatal(err)
	}
	device, err := cpu.New(cpu.Options{Threads: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	runner, err := plan.Load(t.Context(), m.Program, device, nil, plan.Options{Context: 256, Rows: 48, Spans: 8})
	if err != nil {
		t.Fatal(err)
	}
	defer runner.Close()
	start := func() *Engine {
		e, err := New(runner, byteVocabulary{}, Options{Logits: m.Vocab})
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	reply := func(e *Engine, client int) (tokens []Token) {
		r := seeded(prompt(client%3, 5+9*client), 60, int64(client))
		r.IgnoreEOS, r.Probabilities = true, 2
		if _, err := e.Generate(t.Context(), r, func(token Token) error { tokens = append(tokens, token); return nil }); err != nil {
			t.Error(err)
		}
		return tokens
	}

	var alone [8][]Token
	for client := range alone {
		e := start()
		alone[client] = reply(e, client)
		e.Close()
	}
	e := start()
	defer e.Close()
	var group sync.WaitGroup
	for client := range alone {
		group.Go(func() {
			for round := range 2 {
				if !reflect.DeepEqual(reply(e, client), alone[client]) {
					t.Errorf("client %d got another reply in round %d", client, round)
				}
			}
		})
	}
	group.Wait()
}
