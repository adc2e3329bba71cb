// Package modelfile finds the models in bundles, GGUF files and folders of them,
// and gives each its arguments. It never runs a bundle's code.
package modelfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"mkbundle/bundler"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/registry"
)

// A File is a bundle's content, or a GGUF file in the same shape.
type File struct {
	// Name is for a model that has none of its own.
	Name     string
	Weights  []bundler.Weights
	Defaults []string
	Members  fs.FS // nil for a GGUF file

	close func() error
}

// errForeign is the error of a file that holds no model.
var errForeign = errors.New("it is neither a GGUF file nor a bundle")

// Open maps a bundle or a GGUF file.
func Open(path string) (*File, error) {
	isGGUF, err := startsAsGGUF(path)
	if err != nil {
		return nil, err
	}
	f := &File{Name: filepath.Base(path)}
	if isGGUF {
		err = f.openGGUF(path)
	} else {
		err = f.openBundle(path)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

func startsAsGGUF(path string) (bool, error) {
	// Opening a named pipe would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s: %w", path, errForeign)
	}
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	magic, err := io.ReadAll(io.LimitReader(file, 4))
	return bytes.Equal(magic, []byte("GGUF")), err
}

func (f *File) openGGUF(path string) error {
	mapping, err := mmap.Open(path)
	if err != nil {
		return err
	}
	f.Weights, f.close = Lone(mapping.Data), mapping.Close
	return nil
}

func (f *File) openBundle(path string) error {
	b, err := bundler.Open(path)
	if errors.Is(err, bundler.ErrNotBundle) {
		return fmt.Errorf("%s: %w", path, errForeign)
	} else if err != nil {
		return err
	}
	if f.Defaults, err = b.Defaults(); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", path, err), b.Close())
	}
	f.Weights, f.Members, f.close = b.Weights, b.Files, b.Close
	return nil
}

// Lone returns a GGUF file as the weights of a bundle with one model.
func Lone(gguf []byte) []bundler.Weights {
	return []bundler.Weights{{Label: bundler.Label{Role: bundler.RoleModel}, Data: gguf}}
}

// HasSeveral reports whether the file holds more than one model.
func (f *File) HasSeveral() bool {
	return len(slices.DeleteFunc(slices.Clone(f.Weights), func(w bundler.Weights) bool { return w.Role != bundler.RoleModel })) > 1
}

// Close unmaps a file that Open has opened, after its models have been closed.
func (f *File) Close() error { return f.close() }

// Entries returns the file's models. Each has the file's default arguments, its own
// over those, and the user's over both. from is where the paths in them lead.
func (f *File) Entries(ctx context.Context, user *flags.Options, from flags.Files) (entries []*registry.Entry, err error) {
	from.Members = f.Members
	for _, w := range f.Weights {
		if w.Role != bundler.RoleModel {
			continue
		}
		name := cmp.Or(w.Name, f.Name)
		options, err := user.ForModel(f.Defaults, w.Args, len(entries) == 0)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		e := &registry.Entry{Weights: w.Data}
		if e.Config, err = options.Config(ctx, from); err != nil {
			return nil, err
		}
		e.Config.Name = name
		for _, other := range f.Weights {
			if other.Role == bundler.RoleProjector && other.Owner == w.Name && options.UsesProjector() {
				e.Config.Projector, e.Config.ProjectorName = other.Data, other.Name
			}
			if other.Role == bundler.RoleDraft && other.Owner == w.Name {
				e.Config.Draft, e.Config.DraftName = other.Data, other.Name
			}
		}
		if alias := options.Server.Alias; alias != "" {
			e.Config.Name, e.Aliases = alias, []string{name}
		}
		entries = append(entries, e)
	}
	return entries, nil
}
