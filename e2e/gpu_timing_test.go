//go:build full && linux && amd64

package e2e

import (
	"encoding/json"
	"maps"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
)

// timings returns the variable that has the GPU seem so many times as fast as the CPU.
func timings(decode, prefill, upload float64, choices ...harness.JSON) string {
	speed := func(decode, prefill float64) harness.JSON {
		return harness.JSON{"decode_bytes_per_second": 40e9 * decode, "prefill_multiply_adds_per_second": 400e9 * prefill}
	}
	text, _ := json.Marshal(harness.JSON{"cpu": speed(1, 1), "gpu": speed(decode, prefill), "upload_bytes_per_second": upload, "choices": choices})
	return "MKBUNDLE_EMULATE_TIMINGS=" + string(text)
}

func choice(name, usual, other string, ratio float64) harness.JSON {
	return harness.JSON{"name": name, "variants": []harness.JSON{{"name": usual, "seconds": 1e-3}, {"name": other, "seconds": 1e-3 * ratio}}}
}

func (m *machine) diagnose(args ...string) (d diagnosis) {
	m.Helper()
	harness.Decode(m, m.command(with([]string{"doctor", "--json"}, args...)...).Run(m).OK(m), &d)
	return d
}

func TestASlowGPUIsUsedOnlyOnRequest(t *testing.T) {
	m := ryzen(t, timings(0.9, 0.5, 1e10))
	m.onCPU(nil, "measured slower than the CPU", "-ngl or --gpu")
	m.onGPU("-ngl", "99")
	m.onGPU("--gpu", "amd")
	says(t, m.command("doctor").Run(t).OK(t), "not used: it measured slower", "decode: 36.0 GB/s, against the CPU's 40.0", "layers on the CPU")

	// Quicker prompts outweigh slightly slower replies.
	m.set(timings(0.9, 3, 1e10))
	m.onGPU()
}

// The emulator really is slower than the CPU.
func TestTheFirstStartTimesTheGPU(t *testing.T) {
	m := nvidia(t, "MKBUNDLE_EMULATE_TIMINGS=measure")
	m.bundle = harness.Pack(t, harness.Model(t, testmodel.Options{Layers: 1, FeedForward: 256, Type: gpuModel.Type}), "--no-ptx")
	m.onCPU(nil, "measured slower than the CPU")
	before := m.count("")
	m.onCPU(nil, "measured slower than the CPU")
	if m.count("") != before {
		t.Errorf("the second start used the GPU: %q", m.standins.Records()[before:])
	}
	g := m.diagnose("-ngl", "99").GPUs[0]
	if !g.Usable || g.Launching != "graphs" || !(g.Timings.GPU["decode_bytes_per_second"] > 0) || !(g.Timings.CPU["decode_bytes_per_second"] > 0) {
		t.Errorf("got %+v", g)
	}
}

func TestTheFastestSoundVariantsAreChosen(t *testing.T) {
	m := nvidia(t, timings(5, 20, 1e10,
		choice("16 rows", "vectors", "panel", 0.5), choice("split-K", "one wave", "off", 0.99), choice("drafted rows", "together", "apart", 2)))
	if g := m.diagnose().GPUs[0]; !maps.Equal(g.Chosen, map[string]string{"16 rows": "panel"}) || g.Rejected != nil {
		t.Errorf("it chose %v and rejected %v", g.Chosen, g.Rejected)
	}
	says(t, m.command("doctor").Run(t).OK(t), "launches: graphs", "16 rows: vectors 1.000 ms, panel 0.500 ms (chosen)", "split-K: one wave 1.000 ms (chosen)")
	m.agrees("cuda")
}
