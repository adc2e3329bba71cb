package driver

import (
	"errors"
	"runtime"
	"unsafe"
)

// An Address is a place in a GPU's memory. The host cannot read it.
type Address uintptr

// A Kernel is a function that a device can launch.
type Kernel uintptr

// A Graph is a recorded series of launches.
type Graph uintptr

// A Launch is a kernel and its geometry.
type Launch struct {
	Kernel  Kernel
	Grid    [3]uint32
	Threads uint32
	// Overlap lets the kernel start before the one ahead of it ends; it must then
	// wait for that one itself. It takes Hopper and CUDA 12.3.
	Overlap bool
}

// memoryKind is enum Memory of kernels/cuda/library.cu.
type memoryKind uintptr

const (
	deviceMemory memoryKind = iota
	managedMemory
	pinnedMemory
)

// A Device is one GPU with one stream. Copies, launches and replays are queued on
// it in order, and have happened once Synchronize returns. Any goroutine may use
// a device, but only one at a time.
type Device struct {
	driver     *Driver
	index      int
	properties Properties
	// selector makes the device a thread's current one: its index, or libcuda's context.
	selector       uintptr
	stream, module uintptr
}

// Driver returns the driver that opened the device.
func (d *Device) Driver() *Driver { return d.driver }

// Properties describes the device.
func (d *Device) Properties() Properties { return d.properties }

// selected runs work on a thread whose current device is d. The vendors keep
// that choice per thread, while goroutines move between threads and share them.
func (d *Device) selected(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.driver.call(d.driver.calls.selectDevice, d.selector); err != nil {
		return err
	}
	return work()
}

//go:uintptrescapes
func (d *Device) call(name string, args ...uintptr) error {
	return d.selected(func() error { return d.driver.call(name, args...) })
}

// Close releases the device. Its memory and graphs must have been freed.
func (d *Device) Close() error {
	return d.selected(func() error {
		return errors.Join(d.driver.call(d.driver.calls.destroyStream, d.stream), d.driver.route.close(d))
	})
}

// Fork returns the same GPU with a stream of its own, whose work may run beside
// d's. It is released with CloseFork, before d is closed.
func (d *Device) Fork() (*Device, error) {
	fork := *d
	return &fork, d.call(d.driver.calls.createStream, uintptr(unsafe.Pointer(&fork.stream)), streamNonBlocking)
}

// CloseFork releases what Fork returned.
func (d *Device) CloseFork() error { return d.call(d.driver.calls.destroyStream, d.stream) }

// Memory returns how many bytes of the device's own memory are free, and of how many.
func (d *Device) Memory() (free, total int64, err error) {
	err = d.call(d.driver.calls.memory, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, total, err
}

func (d *Device) allocate(bytes int64, kind memoryKind) (a Address, err error) {
	err = d.selected(func() (err error) {
		a, err = d.driver.route.allocate(bytes, kind)
		return err
	})
	return a, err
}

// Allocate reserves the device's own memory.
func (d *Device) Allocate(bytes int64) (Address, error) { return d.allocate(bytes, deviceMemory) }

// AllocateManaged reserves memory that may come out of the host's, for use by
// the device alone. Only trying tells whether there is any: where Linux lacks HMM,
// HIP denies having managed memory, and then serves it from pinned memory.
func (d *Device) AllocateManaged(bytes int64) (Address, error) {
	a, err := d.allocate(bytes, managedMemory)
	if err == nil {
		// The advice only adds speed, and some kernels of Linux refuse it.
		_ = d.selected(func() error { return d.driver.route.advise(d, a, bytes) })
	}
	return a, err
}

// Free releases what Allocate or AllocateManaged returned.
func (d *Device) Free(a Address) error {
	return d.selected(func() error { return d.driver.route.free(a, deviceMemory) })
}

// AllocatePinned reserves host memory for Upload and Download.
func (d *Device) AllocatePinned(bytes int64) ([]byte, error) {
	a, err := d.allocate(bytes, pinnedMemory)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(foreign(uintptr(a)), bytes), nil
}

// FreePinned releases what AllocatePinned returned.
func (d *Device) FreePinned(pinned []byte) error {
	return d.selected(func() error { return d.driver.route.free(addressOf(pinned), pinnedMemory) })
}

func addressOf(pinned []byte) Address { return Address(unsafe.Pointer(unsafe.SliceData(pinned))) }

// Copy queues a copy within the device.
func (d *Device) Copy(to, from Address, bytes int64) error {
	if bytes == 0 {
		return nil
	}
	return d.call(d.driver.calls.copy, uintptr(to), uintptr(from), uintptr(bytes), d.stream)
}

// Upload queues a copy from pinned memory, which must not change until Synchronize.
func (d *Device) Upload(to Address, pinned []byte) error {
	return d.Copy(to, addressOf(pinned), int64(len(pinned)))
}

// Download queues a copy to pinned memory.
func (d *Device) Download(pinned []byte, from Address) error {
	return d.Copy(addressOf(pinned), from, int64(len(pinned)))
}

// Synchronize waits for all that is queued, and reports a kernel's failure.
func (d *Device) Synchronize() error { return d.call(d.driver.calls.synchronize, d.stream) }

// Kernel finds a kernel by name.
func (d *Device) Kernel(name string) (k Kernel, err error) {
	err = d.selected(func() (err error) {
		k, err = d.driver.route.kernel(d, name)
		return err
	})
	return k, err
}

// Launch queues a kernel. argument points to its one parameter, which is copied.
func (d *Device) Launch(l Launch, argument unsafe.Pointer) error {
	return d.selected(func() error { return d.driver.route.launch(d, l, argument) })
}

// Capture records the launches that record makes, and runs none of them. record
// must do nothing else with the device.
func (d *Device) Capture(record func() error) (g Graph, err error) {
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

// Replay queues a graph's launches.
func (d *Device) Replay(g Graph) error { return d.call(d.driver.calls.replay, uintptr(g), d.stream) }

// FreeGraph releases a graph that is not queued.
func (d *Device) FreeGraph(g Graph) error { return d.call(d.driver.calls.destroyReplay, uintptr(g)) }
