//go:build full && linux && amd64

package e2e

import (
	"fmt"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

func TestAnIQ2ModelFitsAtItsSizeInTheFile(t *testing.T) {
	model := testmodel.Options{Layers: 4, Width: 512, FeedForward: 2048, Type: quant.IQ2_XXS}
	var weights int
	for _, tensor := range testmodel.File(model).Tensors {
		if tensor.Type == model.Type {
			weights += tensor.Shape[1] * model.Type.RowBytes(tensor.Shape[0])
		}
	}
	// The cache, the activations and the upload's staging buffer need this much.
	const rest = 1 << 20
	m := nvidia(t, fmt.Sprint("STANDIN_VRAM=", weights*11/10+rest))
	m.bundle = harness.Pack(t, harness.Model(t, model), "--no-ptx")
	says(t, m.agrees("cuda"), "all 5 layers on Emulated")

	// The same card without room for the weights shows that its size is what decides.
	m.set(fmt.Sprint("STANDIN_VRAM=", weights*9/10))
	says(t, m.run(smallServer...).Stderr, "on the CPU: no more fit")
}
