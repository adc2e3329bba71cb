package driver

import (
	"fmt"
	"unsafe"
)

// OpenLibrary loads a shared library built from kernels/cuda/library.cu. That
// needs no GPU or driver: their absence is an error of Devices.
func OpenLibrary(path string) (*Driver, error) {
	l, err := load(path)
	if err != nil {
		return nil, err
	}
	l.errorText = func(code uintptr) string {
		text, _ := l.value("mk_error_text", code)
		return goString(text)
	}
	backend, err := l.value("mk_backend")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoLibrary, err)
	}
	return &Driver{library: l, route: compiled{l}, backend: goString(backend), calls: calls{
		version: "mk_version", count: "mk_count", selectDevice: "mk_select", memory: "mk_memory", copy: "mk_copy",
		synchronize: "mk_synchronize", createStream: "mk_stream_create", destroyStream: "mk_stream_destroy",
		beginCapture: "mk_capture_begin", endCapture: "mk_capture_end", destroyGraph: "mk_graph_destroy",
		instantiate: "mk_instantiate", replay: "mk_replay", destroyReplay: "mk_replay_destroy",
	}}, nil
}

// compiled is the route through our own library.
type compiled struct{ *library }

func (c compiled) properties(index int) (Properties, error) {
	var p nativeProperties
	err := c.call("mk_properties", uintptr(unsafe.Pointer(&p)), uintptr(index))
	return p.export(), err
}

func (compiled) open(d *stream, _ []byte) error {
	d.selector = uintptr(d.index)
	return d.call(d.driver.calls.createStream, uintptr(unsafe.Pointer(&d.stream)), streamNonBlocking)
}

func (compiled) close(*stream) error { return nil }

func (c compiled) allocate(bytes int64, kind memoryKind) (a Address, err error) {
	err = c.call("mk_allocate", uintptr(unsafe.Pointer(&a)), uintptr(bytes), uintptr(kind))
	return a, err
}

func (c compiled) free(a Address, kind memoryKind) error {
	return c.call("mk_free", uintptr(a), uintptr(kind))
}

func (c compiled) advise(d *stream, a Address, bytes int64) error {
	return c.call("mk_advise", uintptr(a), uintptr(bytes), d.selector)
}

func (c compiled) kernel(_ *stream, name string) (Kernel, error) {
	k, err := c.value("mk_kernel", uintptr(unsafe.Pointer(cString(name))))
	if err == nil && k == 0 {
		err = fmt.Errorf("%s has no kernel %s", c.name, name)
	}
	return Kernel(k), err
}

// launch relies on Launch starting with the layout of struct Launch in library.cu.
func (c compiled) launch(d *stream, l Launch, argument unsafe.Pointer) error {
	return c.call("mk_launch", uintptr(unsafe.Pointer(&l)), uintptr(argument), d.stream)
}
