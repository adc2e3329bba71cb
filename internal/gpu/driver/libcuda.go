package driver

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"
)

// OpenCUDA loads and starts NVIDIA's driver. An empty name means the system's.
func OpenCUDA(name string) (*Driver, error) {
	l, err := load(cmp.Or(name, cudaLibrary))
	if err != nil {
		return nil, err
	}
	l.errorText = func(code uintptr) string {
		var text uintptr
		_, _ = l.value("cuGetErrorString", code, uintptr(unsafe.Pointer(&text))) // a failure leaves text zero
		return goString(text)
	}
	if err := l.call("cuInit", 0); err != nil {
		return nil, err
	}
	return &Driver{library: l, route: libcuda{l}, backend: "cuda", calls: calls{
		version: "cuDriverGetVersion", count: "cuDeviceGetCount", selectDevice: "cuCtxSetCurrent",
		memory: "cuMemGetInfo_v2", copy: "cuMemcpyAsync", synchronize: "cuStreamSynchronize",
		createStream: "cuStreamCreate", destroyStream: "cuStreamDestroy_v2",
		beginCapture: "cuStreamBeginCapture_v2", endCapture: "cuStreamEndCapture", destroyGraph: "cuGraphDestroy",
		instantiate: "cuGraphInstantiateWithFlags", replay: "cuGraphLaunch", destroyReplay: "cuGraphExecDestroy",
	}}, nil
}

// libcuda is the route that needs no toolkit: the driver compiles PTX itself.
type libcuda struct{ *library }

// Numbers from cuda.h. kernels/emu/driver_types.h checks them against it.
const (
	attributeProcessors, attributeIntegrated = 16, 18
	attributeMajor, attributeMinor           = 75, 76

	jitErrorLog, jitErrorLogBytes = 5, 6
	attachGlobal                  = 1
	streamNonBlocking             = 1
	programmaticSerialization     = 6
)

func (c libcuda) handle(index int) (uintptr, error) {
	var device int32
	err := c.call("cuDeviceGet", uintptr(unsafe.Pointer(&device)), uintptr(index))
	return uintptr(device), err
}

func (c libcuda) properties(index int) (Properties, error) {
	device, err := c.handle(index)
	if err != nil {
		return Properties{}, err
	}
	var p nativeProperties
	// Not every device has a PCI address.
	_ = c.call("cuDeviceGetPCIBusId", uintptr(unsafe.Pointer(&p.pci)), uintptr(len(p.pci)), device)
	err = cmp.Or(
		c.call("cuDeviceGetName", uintptr(unsafe.Pointer(&p.name)), uintptr(len(p.name)), device),
		c.call("cuDeviceTotalMem_v2", uintptr(unsafe.Pointer(&p.total)), device))
	for attribute, value := range map[uintptr]*int32{
		attributeMajor: &p.major, attributeMinor: &p.minor, attributeProcessors: &p.processors, attributeIntegrated: &p.integrated,
	} {
		err = cmp.Or(err, c.call("cuDeviceGetAttribute", uintptr(unsafe.Pointer(value)), attribute, device))
	}
	return p.export(), err
}

func (c libcuda) open(d *stream, ptx []byte) error {
	device, err := c.handle(d.index)
	if err != nil {
		return err
	}
	if err := c.call("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&d.selector)), device); err != nil {
		return err
	}
	if ptx != nil {
		err = c.loadModule(d, ptx)
	}
	if err == nil {
		err = d.call(d.driver.calls.createStream, uintptr(unsafe.Pointer(&d.stream)), streamNonBlocking)
	}
	if err != nil {
		_ = d.selected(func() error { return c.close(d) }) // the first failure says more
	}
	return err
}

func (libcuda) loadModule(d *stream, ptx []byte) error {
	log := new([1024]byte)
	var pinner runtime.Pinner
	pinner.Pin(log)
	defer pinner.Unpin()
	options := [...]int32{jitErrorLog, jitErrorLogBytes}
	values := [...]uintptr{uintptr(unsafe.Pointer(log)), uintptr(len(log))}
	err := d.call("cuModuleLoadDataEx", uintptr(unsafe.Pointer(&d.module)), uintptr(unsafe.Pointer(cString(string(ptx)))),
		uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values)))
	if line, _, _ := strings.Cut(terminated(log[:]), "\n"); err != nil && line != "" {
		return fmt.Errorf("%w: %s", err, line)
	}
	return err
}

func (c libcuda) close(d *stream) error {
	device, err := c.handle(d.index)
	if err != nil {
		return err
	}
	if d.module != 0 {
		err = c.call("cuModuleUnload", d.module)
	}
	return errors.Join(err, c.call("cuDevicePrimaryCtxRelease_v2", device))
}

func (c libcuda) allocate(bytes int64, kind memoryKind) (a Address, err error) {
	switch kind {
	case managedMemory:
		err = c.call("cuMemAllocManaged", uintptr(unsafe.Pointer(&a)), uintptr(bytes), attachGlobal)
	case pinnedMemory:
		err = c.call("cuMemAllocHost_v2", uintptr(unsafe.Pointer(&a)), uintptr(bytes))
	default:
		err = c.call("cuMemAlloc_v2", uintptr(unsafe.Pointer(&a)), uintptr(bytes))
	}
	return a, err
}

func (c libcuda) free(a Address, kind memoryKind) error {
	if kind == pinnedMemory {
		return c.call("cuMemFreeHost", uintptr(a))
	}
	return c.call("cuMemFree_v2", uintptr(a))
}

func (libcuda) advise(*stream, Address, int64) error { return nil }

func (c libcuda) kernel(d *stream, name string) (k Kernel, err error) {
	if d.module == 0 {
		return 0, errors.New("the GPU was opened without PTX")
	}
	err = c.call("cuModuleGetFunction", uintptr(unsafe.Pointer(&k)), d.module, uintptr(unsafe.Pointer(cString(name))))
	return k, err
}

// launchConfig is CUlaunchConfig, and launchAttribute is CUlaunchAttribute.
type launchConfig struct {
	grid, block [3]uint32
	_           uint32 // dynamic shared memory
	stream      uintptr
	attributes  *launchAttribute
	count       uint32
}

type launchAttribute struct {
	id    int32
	value [8]uint64
}

func (c libcuda) launch(d *stream, l Launch, argument unsafe.Pointer) error {
	arguments := [...]unsafe.Pointer{argument}
	if !l.Overlap {
		return c.call("cuLaunchKernel", uintptr(l.Kernel), uintptr(l.Grid[0]), uintptr(l.Grid[1]), uintptr(l.Grid[2]),
			uintptr(l.Threads), 1, 1, 0, d.stream, uintptr(unsafe.Pointer(&arguments)), 0)
	}
	config := launchConfig{
		grid: l.Grid, block: [3]uint32{l.Threads, 1, 1}, stream: d.stream,
		attributes: &launchAttribute{id: programmaticSerialization, value: [8]uint64{1}}, count: 1,
	}
	return c.call("cuLaunchKernelEx", uintptr(unsafe.Pointer(&config)), uintptr(l.Kernel), uintptr(unsafe.Pointer(&arguments)), 0)
}
