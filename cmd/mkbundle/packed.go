package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"mkbundle/bundler"
	"mkbundle/internal/mmap"
	"mkbundle/internal/source"
)

// A packedModel is the GGUF file inside a bundle or a llamafile.
type packedModel struct {
	path    string
	data    []byte
	aligned bool

	// settings returns what a bundle made of the model inherits: never code.
	settings func(withArguments bool) (settings, error)
	verify   func(context.Context) error
	release  func() error
}

// openPacked returns nil if the argument names neither a bundle nor a llamafile.
func openPacked(argument string) (*packedModel, error) {
	path, member := cutMember(argument)
	if !source.IsFile(path) || startsAsGGUF(path) {
		return nil, nil
	}
	b, err := bundler.Open(path)
	if errors.Is(err, bundler.ErrNotBundle) {
		return openLlamafile(path, member)
	} else if err != nil {
		return nil, err
	}
	if member != "" && member != modelMember {
		b.Close()
		return nil, fmt.Errorf("%s has one model, and it is not %q; leave the @ out", path, member)
	}
	return bundleModel(path, b), nil
}

// cutMember splits FILE@MEMBER, unless that is the name of a file.
func cutMember(argument string) (path, member string) {
	at := strings.LastIndexByte(argument, '@')
	if _, err := os.Stat(argument); err != nil && at > 0 && source.IsFile(argument[:at]) {
		return argument[:at], argument[at+1:]
	}
	return argument, ""
}

func startsAsGGUF(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var magic [4]byte
	_, err = io.ReadFull(file, magic[:])
	return err == nil && string(magic[:]) == "GGUF"
}

func bundleModel(path string, b *bundler.Bundle) *packedModel {
	return &packedModel{
		path: path, data: b.Model, aligned: true, release: b.Close,
		verify: func(ctx context.Context) error { return b.Verify(ctx, nil) },
		settings: func(bool) (settings, error) {
			return readSettings(b, func(name string) bool { return !isKernelMember(name) })
		},
	}
}

func (m *packedModel) Name() string { return filepath.Base(m.path) }

func (m *packedModel) Head(context.Context) ([]byte, int64, error) {
	return m.data, int64(len(m.data)), nil
}

func (m *packedModel) Fetch(ctx context.Context) ([]string, error) {
	if err := m.verify(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", m.path, err)
	}
	return []string{m.path}, nil
}

// Write closes the file, since Windows replaces none that is mapped.
func (m *packedModel) Write(w io.Writer) error {
	return errors.Join(mmap.Copy(w, m.data), m.release())
}

func (m *packedModel) Path(context.Context) (string, error) { return m.path, nil }
