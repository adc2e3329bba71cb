package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"mkbundle/internal/cachedir"
	"mkbundle/internal/progress"
)

// saveInCache returns the path of a model that has to be written to be mapped.
// The cache keeps the newest result for each origin.
func saveInCache(ctx context.Context, model Model, origin, verb string, log io.Writer) (string, error) {
	head, size, err := model.Head(ctx)
	if err != nil {
		return "", err
	}
	inputs, err := model.Fetch(ctx)
	if err != nil {
		return "", err
	}
	version, err := fingerprint(head, inputs)
	if err != nil {
		return "", err
	}
	cache, err := cachedir.Path("converted")
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, fmt.Sprintf("%s-%.8x", model.Name(), sha256.Sum256([]byte(origin))))
	path := filepath.Join(folder, version+".gguf")
	if info, err := os.Stat(path); err == nil && info.Size() == size {
		return path, nil
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", fmt.Errorf("cannot make the cache: %w; set MKBUNDLE_CACHE to a folder that you can write", err)
	}
	older, _ := os.ReadDir(folder)
	for _, entry := range older {
		if isGGUF(entry.Name()) && entry.Name() != filepath.Base(path) {
			os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	meter := progress.Start(log, verb+" "+model.Name(), 0, size)
	defer meter.Close()
	return path, Save(ctx, path, size, Stream{Model: model, Meter: meter})
}

// fingerprint changes when a model's header or input files do.
func fingerprint(head []byte, inputs []string) (string, error) {
	sum := sha256.New()
	sum.Write(head)
	for _, input := range inputs {
		info, err := os.Stat(input)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(sum, info.Name(), info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil)), nil
}
