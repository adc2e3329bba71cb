package timing

import (
	"context"
	"maps"
	"math"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/model"
)

func TestFastest(t *testing.T) {
	timed := func(name string, seconds ...float64) Choice {
		c := Choice{Name: name}
		for i, s := range seconds {
			c.Variants = append(c.Variants, Variant{string(rune('a' + i)), s})
		}
		return c
	}
	timings := Timings{Choices: []Choice{
		timed("default", 1, 2), timed("noise", 1, 0.98), timed("second", 1, 0.5, 0.7), timed("third", 1, 0.9, 0.5),
		timed("untimed", 1, 0), timed("NaN", math.NaN(), 1), timed("empty"),
	}}
	if got, want := timings.Fastest(), (gpu.Variants{"second": "b", "third": "c"}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSlowdown(t *testing.T) {
	// On the host the prompt and the reply take as long as each other.
	work, host := backend.Work{Read: backend.TurnPrompt, MultiplyAdds: backend.TurnReply}, backend.Speed{Decode: 1, Prefill: 1}
	for speed, want := range map[backend.Speed]float64{
		host: 1, {Decode: 2, Prefill: 2}: 0.5, {Decode: 0.5, Prefill: 4}: 1.125, {Decode: 1}: 0,
	} {
		timings := Timings{Measured: backend.Measured{GPU: speed, Host: host}}
		if got := timings.Slowdown(work); got != want {
			t.Errorf("%+v: got %g, want %g", speed, got, want)
		}
	}
}

func TestASampleHasTheModelsOwnProducts(t *testing.T) {
	host, err := cpu.New(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	for _, architecture := range []string{"llama", "qwen3moe", "gpt-oss"} {
		m, err := model.Load(testmodel.File(testmodel.Options{Architecture: architecture, Layers: 3, Type: quant.Q8_0}), model.Options{})
		if err != nil {
			t.Fatal(err)
		}
		var blocks backend.Segment
		for _, o := range m.Program.Ops {
			if o.Layer < m.Program.Layers {
				blocks.Ops = append(blocks.Ops, o)
			}
		}
		shapes := ShapesOf(m.Program)
		got, want := shapes.products().Work(), backend.Part{Segments: []backend.Segment{blocks}}.Work()
		if got.Stored != want.Stored || got.Read != want.Read {
			t.Errorf("%s: the sample has %+v, and the blocks %+v", architecture, got, want)
		}
		for _, sample := range []backend.Part{shapes.products(), shapes.attention()} {
			err := (&measurement{ctx: context.Background()}).with(host, sample, 40, func(e backend.Executable) error {
				_, err := run(e, sample, 8, 32)
				return err
			})
			if err != nil {
				t.Errorf("%s: %v", architecture, err)
			}
		}
	}
}

func TestManyExpertsAreThinnedOut(t *testing.T) {
	expert := Matrix{quant.MXFP4, 2880, 2880}
	if e := (Experts{128, 4, expert, expert, expert}).fitted(); e.Count != 32 || e.Used != 1 {
		t.Errorf("%d of %d experts are used", e.Used, e.Count)
	}
}
