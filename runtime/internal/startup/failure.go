package startup

import (
	"errors"
	"fmt"
	"os"

	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/gpu/driver"
	"mkbundle/runtime/internal/backend"
)

// A kind of failure decides what is done about it.
type kind string

const (
	// A transient failure may be gone at the next start.
	transient kind = "transient"
	// absent is a driver without GPUs, which is worth no warning.
	absent kind = "absent"
	// unloadable kernels do not suit the system, and a new build might.
	unloadable kind = "unloadable"
	// faulty is a crash or a wrong result. It is remembered.
	faulty kind = "faulty"
)

// A failure is an error that can cross from the child to its parent.
type failure struct {
	Kind    kind
	Message string
}

func (f *failure) Error() string { return f.Message }

func isKind(err error, k kind) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.Kind == k
}

// explain adds to a driver's error what the user can do about it. CUDA's two
// interfaces and HIP agree on these numbers.
func explain(vendor detect.Vendor, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	code := 0
	if e, ok := errors.AsType[*driver.Error](err); ok {
		code = e.Code
	}
	advise := func(k kind, advice string) *failure { return &failure{k, fmt.Sprintf("%s (%v)", advice, err)} }
	_, filtered := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	switch nvidia := vendor == detect.NVIDIA; {
	case code == 2 || errors.Is(err, backend.ErrOutOfMemory):
		return advise(transient, "its memory is full; close the programs that use it")
	case code == 34:
		return advise(absent, "the libcuda that was found is the toolkit's stub; take its folder off LD_LIBRARY_PATH")
	case code == 35, code == 36:
		return advise(unloadable, "the driver is older than the toolkit that built the kernels; update the driver")
	case code == 46:
		return advise(transient, "another program has it to itself")
	case code == 100 && nvidia && filtered:
		return advise(absent, "CUDA_VISIBLE_DEVICES leaves no GPU")
	case code == 100 && nvidia:
		return advise(absent, "the driver finds no GPU")
	case code == 100, code == 101 && !nvidia:
		return advise(transient, "ROCm finds no GPU; see whether rocminfo does, and whether this one needs HSA_OVERRIDE_GFX_VERSION")
	case code == 98, code == 200, code == 209:
		return advise(unloadable, "the kernels were built for another kind of GPU")
	case code == 221:
		return advise(unloadable, "the driver's PTX compiler (libnvidia-ptxjitcompiler) is missing; install the whole driver")
	case code == 222:
		return advise(unloadable, "the PTX is newer than the driver; update the driver to 525 or later")
	case code == 803, code == 804:
		return advise(transient, "NVIDIA's kernel module and libcuda differ in version; restart the machine after a driver update")
	}
	return &failure{transient, fmt.Sprintf("the driver failed: %v", err)}
}
