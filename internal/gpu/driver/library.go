package driver

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// A library is a loaded shared library whose functions are called by name.
type library struct {
	name    string
	handle  uintptr
	symbols sync.Map // name to address
	// errorText explains a code that a function returned.
	errorText func(code uintptr) string
}

func load(name string) (*library, error) {
	handle, err := loadLibrary(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoLibrary, err)
	}
	return &library{name: name, handle: handle}, nil
}

// Symbol loads a shared library for good, and returns the address of one of its functions.
func Symbol(library, name string) (uintptr, error) {
	l, err := load(library)
	if err != nil {
		return 0, err
	}
	if address := l.symbol(name); address != 0 {
		return address, nil
	}
	return 0, fmt.Errorf("%w: %s has no function %s", ErrNoLibrary, library, name)
}

// symbol returns zero if the library has no such function.
func (l *library) symbol(name string) uintptr {
	if address, ok := l.symbols.Load(name); ok {
		return address.(uintptr)
	}
	address := findSymbol(l.handle, name)
	l.symbols.Store(name, address)
	return address
}

// value calls a function and returns its result.
//
//go:uintptrescapes
func (l *library) value(name string, args ...uintptr) (uintptr, error) {
	address := l.symbol(name)
	if address == 0 {
		return 0, fmt.Errorf("%s has no function %s", l.name, name)
	}
	result, _, _ := purego.SyscallN(address, args...)
	return result, nil
}

// call calls a function that returns an error code.
//
//go:uintptrescapes
func (l *library) call(name string, args ...uintptr) error {
	result, err := l.value(name, args...)
	// The upper half of the register that holds a C int is arbitrary.
	if code := int32(result); code != 0 {
		return &Error{Call: name, Code: int(code), Text: l.errorText(uintptr(code))}
	}
	return err
}

// foreign returns a pointer to memory that Go does not manage.
func foreign(address uintptr) *byte { return *(**byte)(unsafe.Pointer(&address)) }

func goString(address uintptr) string {
	if address == 0 {
		return "unknown error"
	}
	n := 0
	for *foreign(address + uintptr(n)) != 0 {
		n++
	}
	return string(unsafe.Slice(foreign(address), n))
}

func cString(text string) *byte { return &append([]byte(text), 0)[0] }
