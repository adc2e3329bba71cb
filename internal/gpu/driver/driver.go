// Package driver reaches a GPU's memory, kernels and graphs without cgo. Device is the
// interface of every API. Those of CUDA and HIP are here, and go either through the
// library built from kernels/cuda or through NVIDIA's driver alone.
//
// A fault in a vendor's code ends the process, and so first use belongs in a child.
package driver

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unsafe"
)

// ErrNoLibrary marks a library that the system's loader could not load.
var ErrNoLibrary = errors.New("cannot load the library")

// An Error is a failed call into a vendor's code.
type Error struct {
	Call string
	// Code is the API's number. CUDA and HIP agree on the common ones, and Vulkan's are negative.
	Code int
	Text string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (error %d)", e.Call, e.Text, e.Code) }

// OutOfMemory reports whether an allocation failed for lack of memory.
func (e *Error) OutOfMemory() bool { return e.Code == 2 || e.Code == -1 || e.Code == -2 }

// Lost reports whether the device has faulted or been reset, and will do no more work.
// A failed submission counts, since it may have held the arguments of launches that are kept.
func (e *Error) Lost() bool {
	return e.Code == 700 || e.Code == 702 || e.Code == 719 || e.Code == -4 || e.Call == "vkQueueSubmit"
}

// A Driver is a loaded library. It stays loaded until the process ends, since
// vendors' runtimes do not survive being unloaded.
type Driver struct {
	*library
	route   route
	backend string
	// calls names the functions that both routes have with the same arguments.
	calls calls
}

type calls struct {
	version, count, selectDevice, memory, copy, synchronize, createStream, destroyStream string
	beginCapture, endCapture, destroyGraph, instantiate, replay, destroyReplay           string
}

// A route is what differs between our library and libcuda. Its methods that take
// a device, but open, are called with that device selected.
type route interface {
	properties(index int) (Properties, error)
	// open sets the device's selector, stream and module.
	open(d *stream, ptx []byte) error
	close(d *stream) error
	allocate(bytes int64, kind memoryKind) (Address, error)
	free(a Address, kind memoryKind) error
	advise(d *stream, a Address, bytes int64) error
	kernel(d *stream, name string) (Kernel, error)
	launch(d *stream, l Launch, argument unsafe.Pointer) error
}

// Backend returns "cuda" or "hip".
func (d *Driver) Backend() string { return d.backend }

// Emulated reports whether the library is a stand-in that runs kernels on the CPU.
func (d *Driver) Emulated() bool { return d.symbol("mk_emulated") != 0 }

// Version returns the installed driver's version as the vendor encodes it, such
// as 12040 for CUDA 12.4 and 60300000 for ROCm 6.3, or zero if it is unknown.
func (d *Driver) Version() int {
	var version int32
	if d.call(d.calls.version, uintptr(unsafe.Pointer(&version))) != nil {
		return 0
	}
	return int(version)
}

// Devices lists the GPUs that the vendor's visible-devices variables leave.
func (d *Driver) Devices() ([]Properties, error) {
	var count int32
	if err := d.call(d.calls.count, uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	devices := make([]Properties, count)
	for i := range devices {
		var err error
		if devices[i], err = d.route.properties(i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

// Open starts using a GPU. libcuda takes its kernels from ptx, and has none if
// that is nil; our own library ignores it.
func (d *Driver) Open(index int, ptx []byte) (Device, error) {
	devices, err := d.Devices()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(devices) {
		return nil, fmt.Errorf("there is no GPU %d: the driver sees %d", index, len(devices))
	}
	device := &stream{driver: d, index: index, properties: devices[index]}
	if err := d.route.open(device, ptx); err != nil {
		return nil, err
	}
	return device, nil
}

// nativeProperties is struct Properties of kernels/cuda/library.cu.
type nativeProperties struct {
	name                                 [256]byte
	pci                                  [32]byte
	total                                int64
	major, minor, processors, integrated int32
}

func (p *nativeProperties) export() Properties {
	return Properties{
		Name: terminated(p.name[:]), PCI: strings.ToLower(terminated(p.pci[:])),
		Major: int(p.major), Minor: int(p.minor), Processors: int(p.processors),
		Integrated: p.integrated != 0, Total: p.total,
	}
}

func terminated(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(text)
}
