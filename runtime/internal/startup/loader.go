package startup

import (
	"slices"

	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/static"
)

// MayLoadDriver reports whether Open could come to load a vendor's library, going
// by the machine's files alone. thorough is the request's.
func (o *Options) MayLoadDriver(thorough bool) bool {
	if o.declines() && !thorough {
		return false
	}
	vendors := o.GPU.vendors()
	return o.GPU == NVIDIA ||
		slices.Contains(vendors, detect.NVIDIA) && detect.MayHaveNVIDIA() ||
		slices.Contains(vendors, detect.AMD) && len(detect.ListAMD()) > 0
}

// refuseIfStatic rules the GPUs out in a process that can load no library,
// before any kernels are compiled for them.
func refuseIfStatic(gpus []detect.GPU) []detect.GPU {
	for i := range gpus {
		if err := static.Problem(); err != nil && gpus[i].Problem == "" {
			gpus[i].Problem = err.Error()
		}
	}
	return gpus
}
