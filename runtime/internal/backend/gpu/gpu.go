// Package gpu is the backend for NVIDIA and AMD GPUs. It lowers a part to launches
// of the kernels in kernels/cuda, and replays them as one graph for each segment
// and size of batch. docs/gpu-kernels.md explains the design.
package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"mkbundle/gpu/driver"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// Options adjust how a GPU is used.
type Options struct {
	// Unified takes memory from the host, as managed memory, where the device
	// supports that.
	Unified bool
	// Free is the budget that Info reports. Zero asks the driver.
	Free int64
	// Serial keeps kernels from overlapping, on devices where they would.
	Serial bool
}

type device struct {
	// mutex guards the stream, which all executables share, and the two ways to launch.
	mutex           sync.Mutex
	overlap, graphs bool

	gpu      *driver.Device
	info     backend.Info
	kernels  [kernelCount]driver.Kernel
	features features
	managed  bool
	// packBytes is how large an allocation grows before buffers go to the next.
	packBytes int64
}

// New makes a backend of an open GPU, which it then owns, even if it fails.
func New(gpu *driver.Device, o Options) (backend.Device, error) {
	d := &device{gpu: gpu, graphs: true, packBytes: 256 << 20}
	if err := d.start(o); err != nil {
		_ = gpu.Close() // the first failure says more
		return nil, err
	}
	return d, nil
}

func (d *device) start(o Options) (err error) {
	for k := range kernelCount {
		if d.kernels[k], err = d.gpu.Kernel(kernelTable[k].name); err != nil {
			return err
		}
	}
	if err := d.readFeatures(); err != nil {
		return err
	}
	const firstDriverWithOverlapInGraphs = 12030
	d.overlap = !o.Serial && d.features.overlappedLaunches != 0 && d.gpu.Driver().Version() >= firstDriverWithOverlapInGraphs

	properties := d.gpu.Properties()
	// Some drivers claim managed memory and then refuse it.
	if o.Unified && properties.Managed {
		if trial, err := d.gpu.AllocateManaged(4096); err == nil {
			d.managed = d.gpu.Free(trial) == nil
		}
	}
	d.info = backend.Info{
		Backend: d.gpu.Driver().Backend(), Name: properties.Name, Free: o.Free,
		Unified: d.managed || o.Unified && properties.Integrated,
	}
	if o.Free == 0 {
		d.info.Free, _, err = d.gpu.Memory()
	}
	return err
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

func (d *device) Info() backend.Info { return d.info }

func (d *device) Close() error { return d.gpu.Close() }

// Limits that come from the size of a grid, and from 32-bit offsets in kernels.
const (
	mostBlocks  = 65535
	mostRows    = 16384
	mostWidth   = mostBlocks * 2 * tileRows
	mostSlabs   = 1 << 30 // in an image
	mostPages   = 1 << 24
	headQuantum = 4
)

func (d *device) Check(o op.Op, l backend.Limits) error {
	switch {
	case l.Rows > mostRows:
		return fmt.Errorf("a GPU takes at most %d tokens in a batch", mostRows)
	case l.Pages > mostPages || min(l.Spans, l.Rows)*l.Pages > 1<<30:
		return errors.New("the cache has too many pages for a GPU")
	case o.Out.Width > mostWidth:
		return fmt.Errorf("a GPU takes rows of at most %d values", mostWidth)
	}
	if m := o.Weights(); m != nil {
		if !d.features.types.has(m.Type) {
			return fmt.Errorf("the GPU kernels were compiled without %s", m.Type)
		}
		if m.Cols > mostWidth || slabsOf(m.Type, m.Cols)*bucket(l.Rows) > mostSlabs {
			return fmt.Errorf("rows of %d values are too long for a GPU", m.Cols)
		}
	}
	switch f := o.Func.(type) {
	case *op.Embed, *op.Norm, *op.MatMul, *op.Add, *op.GLU, *op.Select:
		return nil
	case *op.Rope:
		if o.Out.Selected {
			return errSelected
		}
		return nil
	case *op.Attention:
		return checkAttention(o, f)
	}
	return fmt.Errorf("there is no GPU kernel for %s", o.Func.Kind())
}

var errSelected = errors.New("the GPU kernels know the positions of whole batches only")

func checkAttention(o op.Op, f *op.Attention) error {
	switch {
	case o.Out.Selected:
		return errSelected
	case len(o.In) != 3:
		return errors.New("there is no GPU kernel for attention that stores nothing")
	case f.Cache.Window > 0:
		return errors.New("there is no GPU kernel for a sliding cache")
	case f.Cache.HeadWidth%headQuantum != 0:
		return fmt.Errorf("a GPU takes heads whose width is a multiple of %d", headQuantum)
	case f.Cache.Heads > mostBlocks:
		return fmt.Errorf("a GPU takes at most %d cache heads", mostBlocks)
	}
	return nil
}

func (d *device) Size(part backend.Part, l backend.Limits) backend.Bytes {
	p := d.lower(part, l)
	size := backend.Bytes{
		Weights: d.footprint(p.weights),
		State:   d.footprint(p.state),
		Scratch: d.footprint(p.scratch) + allocated(p.uploadBytes()),
	}
	if d.info.Unified {
		size.Scratch += max(p.pinnedBytes(), 2*p.uploadBytes())
	}
	return size
}
