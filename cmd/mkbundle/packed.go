package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mkbundle/bundler"
	"mkbundle/internal/mmap"
	"mkbundle/internal/source"
)

// A packedModel is a GGUF file inside a bundle or a llamafile.
type packedModel struct {
	path    string
	name    string   // in a bundle that names its models, or of a download
	member  string   // the one chosen of a download's
	beside  []string // the bundle's side files
	data    []byte
	aligned bool
	// projector is the model's vision projector in the same file, or nil.
	projector *packedModel

	// lineup returns all that the argument names, with the settings that a bundle
	// made of it inherits: never code.
	lineup  func(withArguments bool) (*lineup, error)
	verify  func(context.Context) error
	release func() error
}

// openPacked returns nil if the argument names neither a bundle nor a llamafile.
// Of a bundle's models it returns the first, unless @NAME chooses another.
func openPacked(argument string) (*packedModel, error) {
	path, member := cutMember(argument)
	if !source.IsFile(path) || startsAsGGUF(path) {
		return nil, nil
	}
	b, err := bundler.Open(path)
	if errors.Is(err, bundler.ErrNotBundle) {
		return openLlamafile(path, path, member)
	} else if err != nil {
		return nil, err
	}
	l := bundleLineup(path, b)
	chosen := slices.IndexFunc(l.parts, func(p *part) bool {
		return p.Role == bundler.RoleModel && (member == "" || member == p.Member() || strings.EqualFold(member, p.name()))
	})
	if chosen < 0 {
		b.Close()
		return nil, fmt.Errorf("%s has no model %q; it holds %s", path, member, l.names())
	}
	m := l.parts[chosen].model.(*packedModel)
	if p := l.companion(l.parts[chosen], bundler.RoleProjector); p != nil {
		m.projector = p.model.(*packedModel)
	}
	m.lineup = func(bool) (_ *lineup, err error) {
		l.settings, err = readSettings(b, func(name string) bool { return !isKernelMember(name) })
		if err == nil && member != "" {
			l.keepOnly(l.parts[chosen])
		}
		return l, err
	}
	return m, nil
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

// bundleLineup lists a bundle's weight files, and leaves the settings empty.
func bundleLineup(path string, b *bundler.Bundle) *lineup {
	verified := false
	verify := func(ctx context.Context) (err error) {
		if !verified {
			err = b.Verify(ctx, nil)
			verified = err == nil
		}
		return err
	}
	l := &lineup{}
	for _, w := range b.Weights {
		m := &packedModel{path: path, name: w.Name, beside: sideFiles(b), data: w.Data, aligned: true, verify: verify, release: b.Close}
		l.parts = append(l.parts, &part{Label: w.Label, model: m, origin: strings.TrimSuffix(path+"@"+w.Name, "@"), spare: nameFrom(stem(path))})
	}
	return l
}

// stem is a file's name without its folder and extension.
func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

func (m *packedModel) Name() string { return cmp.Or(m.name, filepath.Base(m.path)) }

func (m *packedModel) Head(context.Context) ([]byte, int64, error) {
	return m.data, int64(len(m.data)), nil
}

func (m *packedModel) Fetch(ctx context.Context) ([]string, error) {
	if err := m.verify(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", m.path, err)
	}
	return append([]string{m.path}, m.beside...), nil
}

func (m *packedModel) Write(w io.Writer) error { return mmap.Copy(w, m.data) }

// Path returns what mapModel takes.
func (m *packedModel) Path(context.Context) (string, error) {
	return strings.TrimSuffix(m.path+"@"+m.member, "@"), nil
}
