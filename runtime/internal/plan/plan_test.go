package plan

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// layerBytes is a block with its cache at the base context.
const layerBytes = blockBytes + pageBytes*baseContext/backend.PageTokens

// picture has a character for each layer: "." for the host, or its GPU's number.
func picture(p *Plan) string {
	layers := make([]byte, p.Layers)
	for device, share := range p.Shares {
		for _, layer := range share.Layers {
			layers[layer] = ".0123"[device]
		}
	}
	return string(layers)
}

func unified() *fake {
	gpu := newGPU(1 << 30)
	gpu.info.Unified = true
	return gpu
}

func carvedOut(bytes int64) *fake {
	gpu := unified()
	gpu.info.Dedicated = bytes
	return gpu
}

func TestLayers(t *testing.T) {
	const plenty = 1 << 30
	room := func(blocks int64) int64 { return (matrixBytes+blocks*layerBytes)*64/63 + 1 }
	holding := func(blocks int64) *fake { return newGPU(room(blocks)) }
	all := AtMost(9999)
	for _, test := range []struct {
		name      string
		hostFree  int64
		gpus      []*fake
		placement Placement
		want, why string
	}{
		{"no GPU", 0, nil, Placement{Layers: all, MainGPU: 3, Split: Split{1, 1}}, ".......", "on the CPU (plain)"},
		{"all fit", 0, []*fake{newGPU(plenty)}, Placement{}, "0000000", "all 7 layers on Card"},
		{"the output goes first", 0, []*fake{newGPU(plenty)}, Placement{Layers: AtMost(1)}, "......0", "GPULayers 1"},
		{"last blocks next", 0, []*fake{newGPU(plenty)}, Placement{Layers: AtMost(3)}, "....000", "4 on the CPU: GPULayers 3"},
		{"none", 0, []*fake{newGPU(plenty)}, Placement{Layers: AtMost(0)}, ".......", "GPULayers 0"},
		{"a number takes all but the reserve", 0, []*fake{holding(3)}, Placement{Layers: all}, "...0000", "no more fit"},
		{"auto leaves some", 0, []*fake{holding(3)}, Placement{}, "....000", "no more fit"},
		{"nothing fits", 0, []*fake{newGPU(100)}, Placement{Layers: all}, ".......", "no more fit"},
		{"no cache, more layers", 0, []*fake{holding(3)}, Placement{Layers: all, HostCache: true}, "..00000", "4 ops run apart"},
		{"one GPU when it suffices", 0, []*fake{newGPU(plenty), newGPU(plenty)}, Placement{}, "0000000", ""},
		{"main GPU", 0, []*fake{newGPU(plenty), newGPU(plenty)}, Placement{MainGPU: 1}, "1111111", ""},
		{"spread by free memory", 0, []*fake{holding(4), holding(4)}, Placement{}, "0001111", ""},
		{"both filled", 0, []*fake{holding(2), holding(1)}, Placement{Layers: all}, "...1000", "no more fit"},
		{"split", 0, []*fake{newGPU(plenty), newGPU(plenty)}, Placement{Split: Split{5, 2}}, "0000011", ""},
		{"split skips a GPU", 0, []*fake{newGPU(plenty), newGPU(plenty)}, Placement{Split: Split{0, 1}}, "1111111", ""},
		{"short split", 0, []*fake{newGPU(plenty), newGPU(plenty)}, Placement{Split: Split{1}}, "0000000", ""},
		{"split keeps its shares", 0, []*fake{holding(2), newGPU(plenty)}, Placement{Layers: all, Split: Split{1, 1}}, "..00111", "no more fit"},
		{"unified within the host's budget", room(2), []*fake{unified()}, Placement{Layers: all}, "....000", "unified memory"},
		{"a carve-out comes first", room(2), []*fake{carvedOut(2 * layerBytes)}, Placement{Layers: all}, "..00000", "of video memory and"},
		{"a large carve-out needs no host", 1, []*fake{carvedOut(plenty)}, Placement{Layers: all}, "0000000", "of video memory)"},
		{"unified GPUs share it", room(2), []*fake{unified(), unified()}, Placement{Layers: all}, "....000", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, err := Make(testProgram(6), newHost(test.hostFree), devices(test.gpus...), Options{Placement: test.placement})
			if err != nil {
				t.Fatal(err)
			}
			if got := picture(p); got != test.want {
				t.Errorf("layers are at %s, want %s", got, test.want)
			}
			if !strings.Contains(p.Summary(), test.why) {
				t.Errorf("the summary %q lacks %q", p.Summary(), test.why)
			}
			if first := p.Shares[host].Part.Segments[0].Ops[0]; first.Func.Kind() != "Embed" {
				t.Errorf("the host starts with %s, want the embedding", first.Name)
			}
		})
	}
}

func TestAShortageIsTold(t *testing.T) {
	const free = 2 * pageBytes * 3000 / backend.PageTokens
	for asked, want := range map[int]string{0: "the context is only 1024 tokens", 4096: "the system may end the process", 2048: ""} {
		p, err := Make(testProgram(2), newHost(free), nil, Options{Context: asked, TrainedContext: 40960})
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Shortage(); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("a context of %d: got %q, want %q", asked, got, want)
		}
	}
}

func TestContext(t *testing.T) {
	const weights = 2*blockBytes + matrixBytes
	state := func(context int64) int64 { return 2 * pageBytes * context / backend.PageTokens }
	// room is the free memory that leaves that many bytes after the courtesy.
	room := func(bytes int64) int64 { return bytes*16/15 + 1 }
	limited := newGPU(1 << 30)
	limited.refuse = func(o op.Op, l backend.Limits) error {
		if o.Cache() != nil && l.Pages > 512 {
			return errors.New("too many pages")
		}
		return nil
	}
	for _, test := range []struct {
		name           string
		host           *fake
		gpus           []*fake
		asked, trained int
		want           int
	}{
		{"short model", newHost(1 << 30), nil, 0, 2048, 2048},
		{"grows to the trained length", newHost(1 << 30), nil, 0, 40960, 40960},
		{"unknown memory", newHost(0), nil, 0, 40960, 40960},
		{"mapped weights are not spare", newHost(room(weights + state(16384))), nil, 0, 40960, 16384},
		{"weights can be read again", newHost(room(state(baseContext))), nil, 0, 40960, baseContext},
		{"too little for the usual least", newHost(room(state(3000))), nil, 0, 40960, 1024},
		{"no memory at all", newHost(1), nil, 0, 40960, 512},
		{"-c is obeyed", newHost(1), nil, 100_001, 2048, 100_001},
		{"spare video memory", newHost(1 << 30), []*fake{newGPU(room(weights + state(20480)))}, 0, 40960, 20480},
		{"half of spare unified memory", newHost(room(weights + state(32768))), []*fake{unified()}, 0, 40960, 16384},
		{"never at the cost of a refusal", newHost(1 << 30), []*fake{limited}, 0, 40960, 16384},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, err := Make(testProgram(2), test.host, devices(test.gpus...), Options{Context: test.asked, TrainedContext: test.trained})
			if err != nil {
				t.Fatal(err)
			}
			if p.Context != test.want || p.Limits.Pages != backend.PagesFor(test.want) {
				t.Errorf("got %d positions in %d pages, want %d", p.Context, p.Limits.Pages, test.want)
			}
			if len(test.gpus) > 0 && picture(p) != "000" {
				t.Errorf("layers are at %s", picture(p))
			}
		})
	}
}

func TestOpsThatShareACacheStayTogether(t *testing.T) {
	program := testProgram(4)
	var attention []int
	for i, o := range program.Ops {
		if o.Cache() != nil {
			attention = append(attention, i)
		}
	}
	program.Ops[attention[3]].Func = program.Ops[attention[1]].Func
	picky := newGPU(1 << 30)
	picky.refuse = func(o op.Op, _ backend.Limits) error {
		if o.Name == "blk.3.attention" {
			return errors.New("too wide")
		}
		return nil
	}
	for _, test := range []struct {
		gpus      []*fake
		placement Placement
		want      string
	}{
		{[]*fake{picky}, Placement{}, "blk.1.attention (and 1 more) runs on CPU: Card refuses it: too wide"},
		{[]*fake{newGPU(1 << 30)}, Placement{Layers: AtMost(2)}, "blk.3.attention runs on CPU: it shares a cache with an earlier layer"},
		{[]*fake{newGPU(1 << 30), newGPU(1 << 30)}, Placement{Split: Split{2, 3}}, "blk.3.attention runs on GPU 0 (Card): it shares a cache with an earlier layer"},
	} {
		p, err := Make(program, newHost(0), devices(test.gpus...), Options{Placement: test.placement})
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Contains(p.Explain(), test.want) {
			t.Errorf("the explanation lacks %q:\n%s", test.want, strings.Join(p.Explain(), "\n"))
		}
	}
}

func TestImpossibleWishes(t *testing.T) {
	picky := newHost(0)
	picky.refuse = func(op.Op, backend.Limits) error { return errors.New("no kernel") }
	for want, test := range map[string]struct {
		host    *fake
		options Options
	}{
		"MainGPU 1":                     {newHost(0), Options{Placement: Placement{MainGPU: 1}}},
		"Split 1,2":                     {newHost(0), Options{Placement: Placement{Split: Split{1, 2}}}},
		"choose another with Context":   {newHost(0), Options{Context: 1 << 30}},
		"embed cannot run: no kernel":   {picky, Options{}},
		"of a batch cannot be negative": {newHost(0), Options{Rows: -1}},
	} {
		if _, err := Make(testProgram(1), test.host, devices(newGPU(1<<30)), test.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func BenchmarkMakeForTheHost(b *testing.B) {
	program := testProgram(100)
	for b.Loop() {
		if _, err := Make(program, newHost(1<<30), nil, Options{TrainedContext: 131072}); err != nil {
			b.Fatal(err)
		}
	}
}
