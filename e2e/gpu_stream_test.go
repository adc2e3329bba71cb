//go:build full && linux && amd64

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

const streams = "long prompts stream the CPU's weights"

func TestStreaming(t *testing.T) {
	for _, test := range []struct{ architecture, flags string }{{"qwen3moe", "--cpu-moe"}, {"qwen35", "-ngl 2"}} {
		t.Run(test.architecture, func(t *testing.T) {
			m := ryzen(t, timings(5, 20, 1e12))
			model := testmodel.Options{Architecture: test.architecture, Layers: 4, Width: 64, Heads: 2, KVHeads: 1, Type: quant.F16}
			m.bundle = harness.Pack(t, harness.Model(t, model), "--no-ptx")
			flags := with(strings.Fields(test.flags), "-c", "256", "-ub", "64", "-np", "1")
			says(t, m.diagnose(flags...).Placement.Summary, streams)

			// Each segment that the GPU runs leaves a graph.
			graphs := func(more ...string) (int, string) {
				before := m.count("graph ")
				gpu := m.agreesWithin(1e-4, strings.Repeat(stormyNight+". ", 3), 2, "hip", with(flags, more...))
				return m.count("graph ") - before, gpu.Stderr.String()
			}
			streamed, said := graphs()
			says(t, said, streams)
			if plain, said := graphs("--no-op-offload"); streamed < plain+3 || strings.Contains(said, streams) {
				t.Errorf("%d graphs with streaming and %d without, when it said:\n%s", streamed, plain, said)
			}
		})
	}
}

func TestA30BMixtureOfExpertsOnA12GBCard(t *testing.T) {
	m := nvidia(t, fmt.Sprint("STANDIN_VRAM=", 12<<30))
	model := testmodel.RealShapes()["qwen3-30b-a3b"]
	model.Layers, model.Type, model.TypeOf = 48, gpuModel.Type, nil
	large := hollowModel(m, model)

	m.set(timings(8, 30, 22e9))
	says(t, m.diagnose("-m", large).Placement.Summary, "all 49 layers on Emulated", "ops run apart", streams)
	// Over four lanes of PCIe 3 the CPU is quicker.
	m.set(timings(8, 30, 3e9))
	if summary := m.diagnose("-m", large).Placement.Summary; strings.Contains(summary, streams) {
		t.Errorf("on a slow bus: %s", summary)
	}
}
