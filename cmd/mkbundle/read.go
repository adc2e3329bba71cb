package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"mkbundle/internal/textfile"
	"mkbundle/internal/units"
)

// maxFileBytes limits the files of a bundle taken together, which are held in memory.
const maxFileBytes = 64 << 20

var errFilesTooLarge = fmt.Errorf("the files beside the model may take %s in all", units.Bytes(maxFileBytes))

func readFile(path string) ([]byte, error) {
	return readAtMost(func(path string) (fs.File, error) { return os.Open(path) }, path, maxFileBytes)
}

func readAtMost(open func(string) (fs.File, error), name string, limit int64) (data []byte, err error) {
	file, err := open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, limit+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if int64(len(data)) > limit {
		err = errFilesTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return data, nil
}

// readText returns a file's text as the runtime would read it.
func readText(path string) ([]byte, error) {
	text, err := textfile.ReadFile(path)
	if err == nil && text == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return []byte(text), err
}
