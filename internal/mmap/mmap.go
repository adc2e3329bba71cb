// Package mmap maps files into memory, read-only.
package mmap

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"unsafe"
)

// Mapping is the content of a file. Writing to Data, or reading it after Close,
// crashes the program.
type Mapping struct {
	Data []byte

	name string
	file *os.File    // nil where changes are not watched for
	info fs.FileInfo // when it was mapped
}

// open holds the live mappings. Evicting anything else would zero it.
var open sync.Map // *Mapping -> nothing

// closing keeps an address range from being reused while Evict works on it.
var closing sync.RWMutex

// Open maps the whole of a regular file.
func Open(path string) (*Mapping, error) {
	// Opening a pipe would wait for a writer, so look first.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Map(file)
}

// Map maps the whole of an open file. The mapping outlives the file's Close.
func Map(file *os.File) (*Mapping, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return &Mapping{}, nil
	}
	data, err := mapFile(file, int(info.Size()))
	if err != nil {
		return nil, &fs.PathError{Op: "map", Path: file.Name(), Err: err}
	}
	mapping := &Mapping{Data: data, name: file.Name(), file: duplicate(file), info: info}
	open.Store(mapping, nil)
	return mapping, nil
}

// Close releases the mapping. Further calls do nothing.
func (m *Mapping) Close() error {
	closing.Lock()
	defer closing.Unlock()
	if _, live := open.LoadAndDelete(m); !live {
		return nil
	}
	data := m.Data
	m.Data = nil
	if m.file != nil {
		_ = m.file.Close() // It was never read or written.
	}
	return unmap(data)
}

// Evict drops the resident pages that lie wholly within data, if it is part of
// a Mapping; they are read again when touched. It leaves other memory alone.
func Evict(data []byte) { advise(data, evict) }

// Preload reads data into memory, if it is part of a Mapping. That is much faster
// than one fault after another, above all from a disk.
func Preload(data []byte) { advise(data, preload) }

func advise(data []byte, apply func(pages []byte)) {
	closing.RLock()
	defer closing.RUnlock()
	m, offset := find(address(data))
	if m == nil {
		return
	}
	page := os.Getpagesize()
	start := (offset + page - 1) / page * page
	end := (offset + len(data)) / page * page
	if start < end {
		_ = guard(func() { apply(m.Data[start:end]) }) // Whoever reads the data is told.
	}
}

// find returns the live mapping that an address is in, or nil. The caller holds closing.
func find(at uintptr) (m *Mapping, offset int) {
	for key := range open.Range {
		m := key.(*Mapping)
		if offset := at - address(m.Data); offset < uintptr(len(m.Data)) { // It wraps if the address comes first.
			return m, int(offset)
		}
	}
	return nil, 0
}

// Copy writes data to w, and evicts it on the way, so that copying a large
// mapping takes little memory.
func Copy(w io.Writer, data []byte) error {
	for chunk := range slices.Chunk(data, 4<<20) {
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		Evict(chunk)
	}
	return nil
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
