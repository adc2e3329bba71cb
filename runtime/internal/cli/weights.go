package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
)

// useWeights replaces the packed model with the one that -m names.
func (a *app) useWeights(ctx context.Context, path string) (release func() error, err error) {
	open := a.Open
	if open == nil {
		open = openGGUF
	}
	if a.Model, a.Name, release, err = open(ctx, path); err != nil {
		return nil, err
	}
	// Loading reports a damaged file, but would blame a part for its missing tensors.
	if file, err := gguf.Parse(a.Model); err == nil {
		if parts, _ := file.Metadata.Int("split.count"); parts > 1 {
			return nil, errors.Join(fmt.Errorf("%s is one of %d parts; mkbundle create joins them", path, parts), release())
		}
	}
	return release, nil
}

func openGGUF(_ context.Context, path string) (model []byte, name string, release func() error, err error) {
	mapping, err := mmap.Open(path)
	if err != nil {
		return nil, "", nil, err
	}
	return mapping.Data, strings.TrimSuffix(filepath.Base(path), ".gguf"), mapping.Close, nil
}
