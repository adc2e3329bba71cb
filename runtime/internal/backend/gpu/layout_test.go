package gpu

import (
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
)

// People choose a small type so that a model fits. The conformance suite shows
// that the kernels agree with these sizes, as each buffer there ends at a guard page.
func TestWeightsKeepTheirSize(t *testing.T) {
	for _, typ := range quant.Types() {
		if !hasFormat(typ) {
			continue
		}
		for _, cols := range []int{max(typ.BlockValues(), 32), 768, 14336} {
			m := &op.Matrix{Type: typ, Rows: 40, Cols: cols}
			got, file := whole(m).memberBytes(), int64(m.Rows*typ.RowBytes(cols))
			if got < file || 10*got > 11*file {
				t.Errorf("%s, %d columns: %d bytes in the file take %d", typ, cols, file, got)
			}
		}
	}
}
