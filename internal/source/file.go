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
	"mkbundle/internal/mmap"
)

// file is a model that is GGUF already.
type file struct {
	folder convert.Folder
	name   string // in the folder
	label  string // in messages

	header []byte // kept, to tell that the file is still the one that was checked
	size   int64
	path   string
}

func newFile(ctx context.Context, folder convert.Folder, name, label string, o Options) (model Model, err error) {
	model = &file{folder: folder, name: name, label: label}
	if stem, count := cutSplit(name); count > 1 {
		if model, err = newSplit(folder, stem, count, o); err != nil {
			return nil, err
		}
	}
	return Rewrite(ctx, model, label, o)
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
	head, parsed, err := f.parse(ctx, usualHeaderBytes)
	if err != nil {
		return nil, 0, err
	}
	if parts, _ := parsed.Metadata.Int(splitCountKey); parts > 1 {
		return nil, 0, fmt.Errorf("%s is one of %d parts; put them in one folder, with names such as %s", f.label, parts, partName("model", 0, parts))
	}
	if kind, _ := parsed.Metadata.String("general.type"); kind == "adapter" {
		return nil, 0, fmt.Errorf("%s is an adapter; name its base model, and give this as --lora", f.label)
	}
	return head, f.size, nil
}

// parse reads more and more, since only parsing tells how long the header is.
func (f *file) parse(ctx context.Context, limit int) (head []byte, parsed *gguf.File, err error) {
	f.size, _ = f.folder.Size(f.name)
	for ; ; limit *= 4 {
		if head, err = f.folder.Head(ctx, f.name, limit); err != nil {
			return nil, nil, err
		}
		parsed, err = gguf.ParseHeader(head, f.size)
		if errors.Is(err, gguf.ErrPartialHeader) && len(head) == limit {
			continue
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", f.label, err)
		}
		length := int64(len(head))
		for i := range parsed.Tensors {
			length = min(length, parsed.Offset(i))
		}
		f.header = mmap.Spill(bytes.Clone(head[:length]))
		return head, parsed, nil
	}
}

func (f *file) Fetch(ctx context.Context) (_ []string, err error) {
	f.path, err = f.folder.Fetch(ctx, f.name)
	return []string{f.path}, err
}

// open returns the fetched file, placed after its header.
func (f *file) open() (*os.File, error) {
	input, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer mmap.Evict(f.header)
	head := make([]byte, len(f.header))
	if _, err := io.ReadFull(input, head); err != nil || !bytes.Equal(head, f.header) {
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
	if err := mmap.Copy(w, f.header); err != nil {
		return err
	}
	// Hiding the file's own WriteTo makes the copy use the large buffer.
	_, err = io.CopyBuffer(w, struct{ io.Reader }{input}, make([]byte, 1<<20))
	return err
}

func (f *file) Path(ctx context.Context) (string, error) { return f.folder.Fetch(ctx, f.name) }
