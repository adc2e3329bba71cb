//go:build full && linux && amd64

package e2e

import (
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

// The engine drives windows, slots and shared caches here, and the planner cuts
// around them. F16 weights keep the CPU close enough to choose the same experts.
func TestFamiliesOnAGPU(t *testing.T) {
	for _, test := range []struct {
		architecture, flags string
		limit               float64
	}{
		{"qwen35moe", "", 1e-4},
		{"qwen35moe", "--n-cpu-moe 1", 1e-4},
		{"deepseek2", "--cpu-moe", 1e-4},
		{"nemotron_h_moe", "", 1e-4},
		{"qwen35", "", 1e-4}, // with an MTP head
		{"qwen35", "-ngl 1", 1e-4},
		{"gpt-oss", "-nkvo", 1e-4},
		{"gemma4", "-ngl 3", 1e-4},
		// The CPU that it is compared with keeps its cache in F16.
		{"gemma4", "-ctk q8_0 -ctv q8_0", 2e-3},
	} {
		t.Run(test.architecture+" "+test.flags, func(t *testing.T) {
			m := ryzen(t)
			model := testmodel.Options{Architecture: test.architecture, Width: 64, Heads: 2, KVHeads: 1, Window: 12, Type: quant.F16, Head: test.architecture == "qwen35"}
			m.bundle = harness.Pack(t, harness.Model(t, model), "--no-ptx")
			gpu := m.agreesWithin(test.limit, stormyNight, 5, "hip", with(smallServer, strings.Fields(test.flags)...))
			says(t, gpu.Stderr.String(), "layers on Emulated")
		})
	}
}
