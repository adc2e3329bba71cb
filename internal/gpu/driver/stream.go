package driver

import (
	"errors"
	"math"
	"runtime"
	"unsafe"
)

// memoryKind is enum Memory of kernels/cuda/library.cu.
type memoryKind uintptr

const (
	deviceMemory memoryKind = iota
	managedMemory
	pinnedMemory
)

// Versions as Driver.Version encodes them.
const (
	// Older drivers drop the overlap from a graph.
	firstCUDAWithOverlap = 12030
	// HIP's graphs were long a beta, and a fault in them can reset the GPU that
	// draws the desktop. This is the oldest release on which llama.cpp uses them.
	firstROCmWithGraphs = 60300000
)

// A stream is the Device of CUDA and HIP.
type stream struct {
	driver     *Driver
	index      int
	properties Properties
	// selector makes the device a thread's current one: its index, or libcuda's context.
	selector       uintptr
	stream, module uintptr
	forked         bool
}

func (d *stream) Properties() Properties { return d.properties }

func (d *stream) Traits() Traits {
	backend, version := d.driver.backend, d.driver.Version()
	return Traits{
		Backend: backend, Emulated: d.driver.Emulated(), WidestTensorHead: 256,
		Graphs: backend != "hip" || version >= firstROCmWithGraphs, Overlap: version >= firstCUDAWithOverlap,
	}
}

// selected runs work on a thread whose current device is d. The vendors keep
// that choice per thread, while goroutines move between threads and share them.
func (d *stream) selected(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.driver.call(d.driver.calls.selectDevice, d.selector); err != nil {
		return err
	}
	return work()
}

//go:uintptrescapes
func (d *stream) call(name string, args ...uintptr) error {
	return d.selected(func() error { return d.driver.call(name, args...) })
}

func (d *stream) Close() error {
	if d.forked {
		return d.call(d.driver.calls.destroyStream, d.stream)
	}
	return d.selected(func() error {
		return errors.Join(d.driver.call(d.driver.calls.destroyStream, d.stream), d.driver.route.close(d))
	})
}

func (d *stream) Fork() (Device, error) {
	fork := *d
	fork.forked = true
	return &fork, d.call(d.driver.calls.createStream, uintptr(unsafe.Pointer(&fork.stream)), streamNonBlocking)
}

func (d *stream) Memory() (free, total int64, err error) {
	err = d.call(d.driver.calls.memory, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, total, err
}

func (d *stream) allocate(bytes int64, kind memoryKind) (a Address, err error) {
	err = d.selected(func() (err error) {
		a, err = d.driver.route.allocate(bytes, kind)
		return err
	})
	return a, err
}

func (d *stream) Allocate(bytes int64) (Address, error) { return d.allocate(bytes, deviceMemory) }

func (*stream) ManagedRoom() int64 { return math.MaxInt64 }

// AllocateManaged just tries: where Linux lacks HMM, HIP denies having managed
// memory, and then serves it from pinned memory.
func (d *stream) AllocateManaged(bytes int64) (Address, error) {
	a, err := d.allocate(bytes, managedMemory)
	if err == nil {
		// The advice only adds speed, and some kernels of Linux refuse it.
		_ = d.selected(func() error { return d.driver.route.advise(d, a, bytes) })
	}
	return a, err
}

func (d *stream) Free(a Address) error {
	return d.selected(func() error { return d.driver.route.free(a, deviceMemory) })
}

func (d *stream) AllocatePinned(bytes int64) ([]byte, error) {
	a, err := d.allocate(bytes, pinnedMemory)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(foreign(uintptr(a)), bytes), nil
}

func (d *stream) FreePinned(pinned []byte) error {
	return d.selected(func() error { return d.driver.route.free(addressOf(pinned), pinnedMemory) })
}

func addressOf(pinned []byte) Address { return Address(unsafe.Pointer(unsafe.SliceData(pinned))) }

func (d *stream) Copy(to, from Address, bytes int64) error {
	if bytes == 0 {
		return nil
	}
	return d.call(d.driver.calls.copy, uintptr(to), uintptr(from), uintptr(bytes), d.stream)
}

func (d *stream) Upload(to Address, pinned []byte) error {
	return d.Copy(to, addressOf(pinned), int64(len(pinned)))
}

func (d *stream) Download(pinned []byte, from Address) error {
	return d.Copy(addressOf(pinned), from, int64(len(pinned)))
}

func (d *stream) Synchronize() error { return d.call(d.driver.calls.synchronize, d.stream) }

func (d *stream) Kernel(spec Spec) (k Kernel, err error) {
	err = d.selected(func() (err error) {
		k, err = d.driver.route.kernel(d, spec.Name)
		return err
	})
	return k, err
}

func (d *stream) Launch(l Launch, argument unsafe.Pointer, _ int) error {
	return d.selected(func() error { return d.driver.route.launch(d, l, argument) })
}

func (d *stream) Capture(record func() error) (g Graph, err error) {
	err = d.selected(func() error {
		calls := &d.driver.calls
		// A kernel's first launch loads it, which allocates, and may be this one.
		const relaxedMode = 2
		if err := d.driver.call(calls.beginCapture, d.stream, relaxedMode); err != nil {
			return err
		}
		var recorded uintptr
		failure := record()
		if err := d.driver.call(calls.endCapture, d.stream, uintptr(unsafe.Pointer(&recorded))); err != nil {
			return errors.Join(failure, err)
		}
		if failure == nil {
			failure = d.driver.call(calls.instantiate, uintptr(unsafe.Pointer(&g)), recorded, 0)
		}
		return errors.Join(failure, d.driver.call(calls.destroyGraph, recorded))
	})
	return g, err
}

func (d *stream) Replay(g Graph) error { return d.call(d.driver.calls.replay, uintptr(g), d.stream) }

func (d *stream) FreeGraph(g Graph) error { return d.call(d.driver.calls.destroyReplay, uintptr(g)) }
