// Package gpu is the backend for GPUs, through any driver.Device. It lowers a part to
// launches of the kernels in kernels/cuda, or of their namesakes in kernels/vulkan, and
// replays them as one graph for each segment and size of batch.
// docs/development/gpu-kernels.md explains the design.
package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"mkbundle/internal/gpu/driver"
	"mkbundle/runtime/internal/backend"
)

// Options adjust how a GPU is used.
type Options struct {
	// Managed goes on in managed memory, which is the host's, once the device's own is full.
	Managed bool
	// Integrated is set for a GPU inside a processor, and CarveOut is then the
	// memory that the firmware keeps for it.
	Integrated bool
	CarveOut   int64
	// Serial keeps kernels from overlapping, on devices where they would.
	Serial bool
	// Measured sizes submissions, and is passed on in Info.
	Measured backend.Measured
}

// A Device is a backend.Device whose kernels have variants.
type Device interface {
	backend.Device
	Choices() []Choice
	Use(Variants)
	// Lost returns the error of a GPU that will do no more work, or nil. It never waits.
	Lost() error
}

type device struct {
	// mutex guards the stream, which all executables share, and launching.
	mutex     sync.Mutex
	launching launching
	lost      atomic.Pointer[error]

	gpu      driver.Device
	traits   driver.Traits
	info     backend.Info
	kernels  [kernelCount]driver.Kernel // unless they are specialized
	pace     pace
	features features
	chosen   chosen
	// processors is at least 1, even if the driver does not say.
	processors int
	memory     memoryPolicy
	// packBytes is how large an allocation grows before buffers go to the next.
	packBytes int64
}

// New makes a backend of an open GPU, which it then owns, even if it fails.
func New(gpu driver.Device, o Options) (Device, error) {
	d := &device{gpu: gpu, traits: gpu.Traits(), processors: max(1, gpu.Properties().Processors), packBytes: 256 << 20}
	if err := d.start(o); err != nil {
		_ = gpu.Close() // the first failure says more
		return nil, err
	}
	return d, nil
}

func (d *device) start(o Options) error {
	if limit := d.traits.LargestAllocation; limit > 0 {
		d.packBytes = min(d.packBytes, limit/2)
	}
	if !d.traits.Specialized {
		if err := d.findKernels(); err != nil {
			return err
		}
	}
	if err := d.readFeatures(); err != nil {
		return err
	}
	switch {
	case !d.traits.Graphs:
		d.launching.best = oneByOne
	case !o.Serial && d.features.overlappedLaunches != 0 && d.traits.Overlap:
		d.launching.best = overlappingGraphs
	default:
		d.launching.best = serialGraphs
	}
	d.launching.latest = d.launching.best
	d.info = backend.Info{Backend: d.traits.Backend, Name: d.gpu.Properties().Name, Measured: o.Measured}
	d.Use(nil)
	if err := d.chooseMemory(o); err != nil {
		return err
	}
	d.pace = d.paceOf(o.Measured)
	return nil
}

// readFeatures asks the kernels what they were compiled with. As the first launch,
// it is also where a build for another GPU fails.
func (d *device) readFeatures() (err error) {
	const bytes = int64(unsafe.Sizeof(d.features))
	pinned, err := d.gpu.AllocatePinned(bytes)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, d.gpu.FreePinned(pinned)) }()
	out, err := d.gpu.Allocate(bytes)
	if err != nil {
		return err
	}
	r := recorder{device: d}
	launch(&r, describe, grid{1, 1, 1}, 64, &describeArgs{out})
	err = cmp.Or(r.err, d.gpu.Download(pinned, out), d.gpu.Synchronize(), d.gpu.Free(out))
	d.features = view[features](pinned)[0]
	return err
}

func (d *device) Close() error { return d.gpu.Close() }

func (d *device) Lost() error {
	if err := d.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// failed names the GPU in the error of a run, and remembers if it is lost.
func (d *device) failed(err error) error {
	if failure, ok := errors.AsType[*driver.Error](err); !ok || !failure.Lost() {
		return fmt.Errorf("%s: %w", d.info.Name, err)
	}
	err = fmt.Errorf("the GPU was lost: %s has faulted or been reset, and the program must be started again (%w)", d.info.Name, err)
	d.lost.Store(&err)
	return err
}

const moreThanAnyGPUHas = 1 << 50

func (d *device) Size(part backend.Part, l backend.Limits) backend.Bytes {
	p := d.lower(part, l)
	size := backend.Bytes{
		Weights: d.footprint(p.weights),
		State:   d.footprint(p.state),
		Scratch: d.footprint(p.scratch) + allocated(p.uploadBytes()),
	}
	if d.info.Unified {
		size.Scratch += p.pinnedBytes() + 2*p.uploadBytes()
	}
	// Check sees one op at a time, and a landing holds a whole segment.
	for _, landing := range p.landings {
		if largest := d.traits.LargestAllocation; largest > 0 && landing != nil && landing.bytes > largest {
			size.Scratch = moreThanAnyGPUHas
		}
	}
	return size
}
