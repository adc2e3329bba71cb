package plan

import (
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

const expertBytes = 10 * matrixBytes

// replacing returns testProgram with another function for the op of that name in each block.
func replacing(name string, f func() op.Func) *op.Program {
	p := testProgram(6)
	for i, o := range p.Ops {
		if strings.HasSuffix(o.Name, name) {
			p.Ops[i].Func = f()
		}
	}
	return p
}

func TestExpertsLeaveTheGPUBeforeLayersDo(t *testing.T) {
	program := replacing("up", func() op.Func {
		bank := op.Bank{Weights: &op.Matrix{Type: quant.F32, Data: make([]byte, expertBytes)}}
		return &op.Experts{Gate: bank, Up: bank, Down: bank}
	})
	const dense = 6*(layerBytes-matrixBytes) + matrixBytes
	for _, test := range []struct {
		name      string
		free      int64
		placement Placement
		layers    string
		onHost    int
		why       string
	}{
		{"all fit", 1 << 30, Placement{}, "0000000", 0, ""},
		{"--n-cpu-moe", 1 << 30, Placement{HostExperts: 2}, "0000000", 2, "HostExperts"},
		{"--cpu-moe", 1 << 30, Placement{HostExperts: 1000}, "0000000", 6, "HostExperts"},
		{"room for two", dense + 5*expertBytes/2, Placement{}, "0000000", 4, "without these experts"},
		{"-ngl names whole layers", 1 << 30, Placement{Layers: AtMost(3)}, "....000", 0, "GPULayers 3"},
		{"room for few layers", dense * 3 / 5, Placement{}, "...0000", 3, "no more fit"},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, err := Make(program, newHost(0), devices(newGPU(test.free)), Options{Placement: test.placement})
			if err != nil {
				t.Fatal(err)
			}
			explanation := strings.Join(p.Explain(), "\n")
			if picture(p) != test.layers || len(p.Exceptions) != test.onHost || !strings.Contains(explanation, test.why) {
				t.Errorf("want layers at %s, %d experts apart and %q, but got:\n%s", test.layers, test.onHost, test.why, explanation)
			}
			if slices.ContainsFunc(p.Exceptions, func(e Exception) bool { return !strings.HasSuffix(e.Op, "up") }) {
				t.Errorf("other ops run apart: %v", p.Exceptions)
			}
		})
	}
}

func TestWindowsAndSlotsDoNotGrowWithTheContext(t *testing.T) {
	sliding := replacing("attention", func() op.Func { return &op.Attention{Cache: &op.Cache{Window: 1024}} })
	recurrent := replacing("attention", func() op.Func { return &op.Conv{State: &op.State{}} })
	for _, test := range []struct {
		program            *op.Program
		context, spans     int
		windowTokens, slot int
	}{
		{sliding, 131072, 1, 3712, 0},
		{sliding, 131072, 8, 11328, 0},
		{sliding, 2048, 8, 2048, 0},
		{recurrent, 131072, 1, 0, 6},
		{recurrent, 2048, 8, 0, 20},
	} {
		p, err := Make(test.program, newHost(0), nil, Options{Context: test.context, Spans: test.spans})
		if err != nil {
			t.Fatal(err)
		}
		if l := p.Limits; l.WindowPages*backend.PageTokens != test.windowTokens || l.Slots != test.slot {
			t.Errorf("got %+v, want %d tokens of window pages and %d slots", l, test.windowTokens, test.slot)
		}
	}
}
