package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/gguf"
)

// file is a model that is GGUF already.
type file struct {
	folder convert.Folder
	name   string // in the folder
	label  string // in messages

	head []byte
	size int64
	path string
}

func newFile(folder convert.Folder, name, label string, o Options) (Model, error) {
	if o.Quant != nil {
		return nil, fmt.Errorf("%s: --quant converts safetensors, and a GGUF file keeps its types; leave it out", label)
	}
	if stem, count := cutSplit(name); count > 1 {
		return newSplit(folder, stem, count, o)
	}
	return &file{folder: folder, name: name, label: label}, nil
}

func (f *file) Name() string {
	if isGGUF(f.name) {
		return strings.TrimSuffix(path.Base(f.name), path.Ext(f.name))
	}
	return path.Base(f.name)
}

// usualHeaderBytes is a first guess: most headers take 2 to 12 MB.
const usualHeaderBytes = 4 << 20

func (f *file) Head(ctx context.Context) ([]byte, int64, error) {
	parsed, err := f.parse(ctx, usualHeaderBytes)
	if err != nil {
		return nil, 0, err
	}
	if parts, _ := parsed.Metadata.Int(splitCountKey); parts > 1 {
		return nil, 0, fmt.Errorf("%s is one of %d parts; put them in one folder, with names such as %s", f.label, parts, partName("model", 0, parts))
	}
	return f.head, f.size, nil
}

// parse reads more and more, since only parsing tells how long the header is.
func (f *file) parse(ctx context.Context, limit int) (parsed *gguf.File, err error) {
	f.size, _ = f.folder.Size(f.name)
	for ; ; limit *= 4 {
		if f.head, err = f.folder.Head(ctx, f.name, limit); err != nil {
			return nil, err
		}
		parsed, err = gguf.ParseHeader(f.head, f.size)
		if errors.Is(err, gguf.ErrPartialHeader) && len(f.head) == limit {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.label, err)
		}
		return parsed, nil
	}
}

func (f *file) Fetch(ctx context.Context) (_ []string, err error) {
	f.path, err = f.folder.Fetch(ctx, f.name)
	return []string{f.path}, err
}

// open returns the fetched file, placed after its head.
func (f *file) open() (*os.File, error) {
	input, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	head := make([]byte, len(f.head))
	if _, err := io.ReadFull(input, head); err != nil || !bytes.Equal(head, f.head) {
		input.Close()
		return nil, fmt.Errorf("%s changed while it was being read; try again", f.label)
	}
	return input, nil
}

// Write reads the file, where mapping it would turn a failing disk into a crash.
func (f *file) Write(w io.Writer) error {
	input, err := f.open()
	if err != nil {
		return err
	}
	defer input.Close()
	if _, err := w.Write(f.head); err != nil {
		return err
	}
	// Hiding the file's own WriteTo makes the copy use the large buffer.
	_, err = io.CopyBuffer(w, struct{ io.Reader }{input}, make([]byte, 1<<20))
	return err
}

func (f *file) Path(ctx context.Context) (string, error) { return f.folder.Fetch(ctx, f.name) }
