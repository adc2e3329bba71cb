package cli

import (
	"context"
	"path/filepath"
	"strings"

	"mkbundle/internal/mmap"
)

// mapWeights maps the file that -m names, until the run ends.
func (a *app) mapWeights(ctx context.Context, path string) (weights []byte, name string, err error) {
	open := a.Open
	if open == nil {
		open = openGGUF
	}
	weights, name, release, err := open(ctx, path)
	if err != nil {
		return nil, "", err
	}
	a.unmap = append(a.unmap, release)
	return weights, name, nil
}

func openGGUF(_ context.Context, path string) (model []byte, name string, release func() error, err error) {
	mapping, err := mmap.Open(path)
	if err != nil {
		return nil, "", nil, err
	}
	return mapping.Data, strings.TrimSuffix(filepath.Base(path), ".gguf"), mapping.Close, nil
}
