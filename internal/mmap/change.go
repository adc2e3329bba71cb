package mmap

import (
	"fmt"
	"runtime/debug"
)

// Use calls read, which reads data, and fails if data is part of a Mapping whose
// file has been written to or cut since it was mapped. Whatever read found is then void.
//
// Reading beyond the end of a file that was cut is a fault. Use survives one on its
// own goroutine, or one that another goroutine passes to it as a panic.
func Use(data []byte, read func() error) error {
	closing.RLock()
	m, _ := find(address(data))
	closing.RUnlock()
	if m == nil {
		return read()
	}
	if err := m.check(); err != nil {
		return err
	}
	var err error
	fault := guard(func() { err = read() })
	if changed := m.check(); changed != nil {
		return changed
	}
	if fault != nil {
		closing.RLock()
		defer closing.RUnlock()
		if in, _ := find(fault.Addr()); in == nil {
			panic(fault)
		}
		return fmt.Errorf("%s can no longer be read; check its disk, and start again", m.name)
	}
	return err
}

func (m *Mapping) check() error {
	if m.file == nil {
		return nil
	}
	if now, err := m.file.Stat(); err == nil && (now.Size() != m.info.Size() || !now.ModTime().Equal(m.info.ModTime())) {
		return fmt.Errorf("%s was changed while in use; start again, and next time replace it by renaming another file to it", m.name)
	}
	return nil
}

// A Fault is the panic of a goroutine that read what it could not, under debug.SetPanicOnFault.
type Fault interface {
	error
	Addr() uintptr
}

func guard(read func()) (fault Fault) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { fault = AsFault(recover()) }()
	read()
	return nil
}

// AsFault takes the result of recover, and resumes any panic but a Fault.
func AsFault(recovered any) Fault {
	fault, isFault := recovered.(Fault)
	if recovered != nil && !isFault {
		panic(recovered)
	}
	return fault
}
