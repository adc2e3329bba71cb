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
	path string
}

func newFile(folder convert.Folder, name, label string, o Options) (Model, error) {
	if o.Quant != nil {
		return nil, fmt.Errorf("%s: --quant converts safetensors, and a GGUF file keeps its types; leave it out", label)
	}
	return &file{folder: folder, name: name, label: label}, nil
}

func (f *file) Name() string {
	if isGGUF(f.name) {
		return strings.TrimSuffix(path.Base(f.name), path.Ext(f.name))
	}
	return path.Base(f.name)
}

func (f *file) Head(ctx context.Context) (_ []byte, size int64, err error) {
	size, _ = f.folder.Size(f.name)
	// Only parsing tells how long the header is. Most take 2 to 12 MB.
	for limit := 4 << 20; ; limit *= 4 {
		if f.head, err = f.folder.Head(ctx, f.name, limit); err != nil {
			return nil, 0, err
		}
		parsed, err := gguf.ParseHeader(f.head, size)
		if errors.Is(err, gguf.ErrPartialHeader) && len(f.head) == limit {
			continue
		}
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", f.label, err)
		}
		if parts, _ := parsed.Metadata.Int("split.count"); parts > 1 {
			return nil, 0, fmt.Errorf("%s is one of %d parts; join them with `llama-gguf-split --merge` first", f.label, parts)
		}
		return f.head, size, nil
	}
}

func (f *file) Fetch(ctx context.Context) (_ []string, err error) {
	f.path, err = f.folder.Fetch(ctx, f.name)
	return []string{f.path}, err
}

// Write reads the file, where mapping it would turn a failing disk into a crash.
func (f *file) Write(w io.Writer) error {
	input, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer input.Close()
	head := make([]byte, len(f.head))
	if _, err := io.ReadFull(input, head); err != nil || !bytes.Equal(head, f.head) {
		return fmt.Errorf("%s changed while it was being read; try again", f.label)
	}
	if _, err := w.Write(head); err != nil {
		return err
	}
	// Hiding the file's own WriteTo makes the copy use the large buffer.
	_, err = io.CopyBuffer(w, struct{ io.Reader }{input}, make([]byte, 1<<20))
	return err
}

func (f *file) Path(ctx context.Context) (string, error) { return f.folder.Fetch(ctx, f.name) }
