// Package vulkan is the driver.Device of any GPU with a Vulkan 1.3 driver. It runs the
// shaders of kernels/vulkan, which reach memory by address and so need no descriptors.
//
// A fault in a driver ends the process, and so first use belongs in a child.
package vulkan

import (
	"bytes"
	"cmp"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"mkbundle/internal/gpu/driver"
)

// Go lays this package's structs out as C does on 64-bit systems, and their numbers are
// those of vulkan_core.h. Nested pointers stay typed, so that go:uintptrescapes moves
// a whole chain to the heap, where nothing moves.
type (
	pointer = unsafe.Pointer
	handle  = uintptr
	// A head starts every struct that can be chained.
	head struct {
		kind uint32
		next pointer
	}
	// words is any such struct with at most four more fields of 32 bits.
	words struct {
		head
		at [4]uint32
	}
)

// functions calls an instance's functions by name.
type functions struct {
	lookUp   uintptr // vkGetInstanceProcAddr
	instance handle
	found    sync.Map // name to address
}

func (f *functions) address(name string) uintptr {
	if address, ok := f.found.Load(name); ok {
		return address.(uintptr)
	}
	address, _, _ := purego.SyscallN(f.lookUp, f.instance, uintptr(pointer(cString(name))))
	f.found.Store(name, address)
	return address
}

// do calls a function that the device's version or extensions promise.
//
//go:uintptrescapes
func (f *functions) do(name string, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address(name), args...)
	return result
}

// call calls one that returns a VkResult.
//
//go:uintptrescapes
func (f *functions) call(name string, args ...uintptr) error {
	if code := int32(f.do(name, args...)); code < 0 {
		return &driver.Error{Call: name, Code: int(code), Text: cmp.Or(errorTexts[code], "unknown error")}
	}
	return nil
}

var errorTexts = map[int32]string{
	-1: "out of host memory", -2: "out of device memory", -3: "initialization failed", -4: "device lost",
	-5: "mapping memory failed", -6: "a layer is missing", -7: "an extension is missing", -8: "a feature is missing",
	-9: "no compatible driver", -10: "too many objects",
}

// list calls a function of an object that first counts its results, and then fills them in.
func list[T any](f *functions, name string, blank T, first ...uintptr) ([]T, error) {
	var count uint32
	ask := func(into *T) error {
		if len(first) == 1 {
			return f.call(name, first[0], uintptr(pointer(&count)), uintptr(pointer(into)))
		}
		return f.call(name, first[0], first[1], uintptr(pointer(&count)), uintptr(pointer(into)))
	}
	if err := ask(nil); err != nil || count == 0 {
		return nil, err
	}
	results := make([]T, count)
	for i := range results {
		results[i] = blank
	}
	err := ask(&results[0])
	return results[:count], err
}

// chain links structs, and returns the first.
func chain(heads ...*head) pointer {
	for i, h := range heads[1:] {
		heads[i].next = pointer(h)
	}
	heads[len(heads)-1].next = nil
	return pointer(heads[0])
}

func cString(text string) *byte { return &append([]byte(text), 0)[0] }

func goString(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(text)
}
