package driver

import (
	"bytes"
	"fmt"

	"mkbundle/internal/quant"
)

// KeepTypes returns PTX whose kernels take only those weight types. A release's PTX
// has every type, and the driver spends no time on the code that this makes dead.
func KeepTypes(ptx []byte, types []quant.Type) []byte {
	var bits uint64
	for _, t := range types {
		bits |= 1 << t
	}
	// The line is that of wanted_types in kernels/cuda/ptx.cuh.
	return bytes.ReplaceAll(ptx, []byte("0xffffffffffffffff; // wanted types"), fmt.Appendf(nil, "%#x;", bits))
}
