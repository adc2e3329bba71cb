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
	mapping := &Mapping{Data: data}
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
	for key := range open.Range {
		whole := key.(*Mapping).Data
		offset := address(data) - address(whole) // Wraps if data comes first.
		if offset >= uintptr(len(whole)) {
			continue
		}
		page := os.Getpagesize()
		start := (int(offset) + page - 1) / page * page
		end := (int(offset) + len(data)) / page * page
		if start < end {
			apply(whole[start:end])
		}
		return
	}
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
