package driver

import (
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/quant"
)

// KeepTypes returns PTX whose kernels take only those weight types. A release's PTX
// has every type, and the driver spends no time on the code that this makes dead.
func KeepTypes(ptx []byte, types []quant.Type) []byte {
	var changes []string
	for _, t := range quant.Types() {
		if !slices.Contains(types, t) {
			// The line is that of is_wanted in kernels/cuda/ptx.cuh.
			changes = append(changes, fmt.Sprintf("1; // wants type %d.", t), "0;")
		}
	}
	return []byte(strings.NewReplacer(changes...).Replace(string(ptx)))
}
