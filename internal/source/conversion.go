package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"mkbundle/internal/cachedir"
	"mkbundle/internal/convert"
	"mkbundle/internal/progress"
)

// conversion is a model in safetensors.
type conversion struct {
	*convert.Plan
	name    string
	origin  string // identifies the folder from any working directory
	options Options
}

func newConversion(ctx context.Context, folder convert.Folder, name, origin string, o Options) (Model, error) {
	plan, err := convert.NewPlan(ctx, folder, convert.Options{Name: name, Type: o.quant()})
	if err != nil {
		return nil, err
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(o.Log, note)
	}
	return &conversion{Plan: plan, name: name, origin: origin, options: o}, nil
}

func (c *conversion) Name() string { return c.name }

func (c *conversion) Head(context.Context) ([]byte, int64, error) { return c.Plan.Head, c.Size, nil }

// Path converts into the cache, which keeps the newest result for each origin
// and type.
func (c *conversion) Path(ctx context.Context) (string, error) {
	inputs, err := c.Fetch(ctx)
	if err != nil {
		return "", err
	}
	version, err := fingerprint(c.Plan.Head, inputs)
	if err != nil {
		return "", err
	}
	cache, err := cachedir.Path("converted")
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, fmt.Sprintf("%s-%s-%.8x", c.name, c.options.quant(), sha256.Sum256([]byte(c.origin))))
	path := filepath.Join(folder, version+".gguf")
	if info, err := os.Stat(path); err == nil && info.Size() == c.Size {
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
	meter := progress.Start(c.options.Log, "Converting "+c.name, 0, c.Size)
	defer meter.Close()
	return path, Save(ctx, path, c.Size, Stream{Model: c, Meter: meter})
}

// fingerprint changes when a conversion's header or input files do.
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
