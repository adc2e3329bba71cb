package mmap

import "os"

// Spill returns data as the mapping of a nameless temporary file, which takes memory
// only from a read until Evict, and lasts until the program ends. It returns data
// itself if that is small, or if the system has no such file.
func Spill(data []byte) []byte {
	if len(data) < 1<<20 {
		return data
	}
	file, err := os.CreateTemp("", "mkbundle-")
	if err != nil {
		return data
	}
	if os.Remove(file.Name()) != nil { // Windows removes no open file.
		file.Close()
		os.Remove(file.Name())
		return data
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return data
	}
	mapping, err := Map(file)
	if err != nil {
		return data
	}
	return mapping.Data
}
