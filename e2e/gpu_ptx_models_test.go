//go:build full && linux && amd64

package e2e

import (
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
)

func TestPTXServesEveryModelsWeightTypes(t *testing.T) {
	m := nvidia(t, "STANDIN_CAPABILITIES=80")
	second, third := gpuModel, gpuModel
	second.Type, third.Type = quant.Q4_0, quant.Q8_0
	m.bundle, _ = m.create(harness.Mkbundle(t), "team.bin", "second="+harness.Model(t, second), "--ptx")
	m.env = []string{"PATH=", "HOME=" + t.TempDir()}
	m.onGPU()
	m.onGPU("-m", "second")
	m.wantCompiles(1)
	harness.Run(t, harness.Mkbundle(t), "update", m.bundle, "--keep-runtime", "third="+harness.Model(t, third)).Refused(t, 1, "not packed for Q8_0")
}
