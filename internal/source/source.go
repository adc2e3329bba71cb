// Package source turns a MODEL argument into a GGUF file, whether it names one
// or a folder to convert, on this machine, on the hub or in Ollama's store.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/hub"
	"mkbundle/internal/quant"
)

// Model is a GGUF file that may not exist yet. Its methods are called in order.
type Model interface {
	// Name is short, and has no extension.
	Name() string
	// Head returns the file's header and perhaps more, and the file's size. It
	// neither downloads nor converts weights.
	Head(ctx context.Context) ([]byte, int64, error)
	// Fetch brings all inputs to this machine, and returns their paths.
	Fetch(ctx context.Context) ([]string, error)
	// Write streams the file.
	Write(w io.Writer) error
	// Path returns the file's place on this machine, making it if need be.
	Path(ctx context.Context) (string, error)
}

// Options says how to get a model.
type Options struct {
	// Quant is the type to convert to. If it is nil, safetensors become Q8_0 and
	// a GGUF file keeps its types.
	Quant *quant.Type
	// Adapters name LoRA adapters to merge: PEFT folders and GGUF files, here or on the hub.
	Adapters []string
	// Log receives progress and notes.
	Log io.Writer
	// Quick takes a download in the cache as intact while its size and time are as
	// they were. Otherwise it is hashed again, as it must be before it is packed.
	Quick bool
}

const defaultQuant = quant.Q8_0

// IsFile reports whether the argument is a file that needs no download, conversion or joining.
func IsFile(argument string) bool {
	if _, parts := cutSplit(argument); parts > 1 {
		return false
	}
	info, err := os.Stat(argument)
	return err == nil && info.Mode().IsRegular() && !isSafetensors(argument) && !isRemote(argument)
}

// Open finds the model that the argument names.
func Open(ctx context.Context, argument string, o Options) (Model, error) {
	if isRemote(argument) {
		return openRemote(ctx, argument, o)
	}
	if IsOllama(argument) {
		return openOllama(ctx, argument, o)
	}
	info, err := stat(argument)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return openFolder(ctx, argument, o)
	case isSafetensors(argument):
		return openFolder(ctx, filepath.Dir(argument), o)
	}
	return newFile(ctx, convert.Directory(filepath.Dir(argument)), filepath.Base(argument), argument, o)
}

// ErrMissing is in the error for an argument that names nothing on this machine.
var ErrMissing = errors.New("no such file or folder")

// stat accepts a regular file or a folder.
func stat(argument string) (fs.FileInfo, error) {
	info, err := os.Stat(argument)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w%s", argument, ErrMissing, hubHint(argument))
	case err == nil && !info.IsDir() && !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is a pipe or a device; save the model to a file first", argument)
	}
	return info, err
}

func openFolder(ctx context.Context, path string, o Options) (Model, error) {
	folder := convert.Directory(path)
	if !convert.HasWeights(folder) {
		if files, _ := fs.Glob(os.DirFS(path), "*.gguf"); len(files) > 0 {
			return nil, fmt.Errorf("%s has no safetensors; name a GGUF file in it, such as %s", folder, filepath.Join(path, files[0]))
		}
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return newConversion(ctx, folder, filepath.Base(absolute), absolute, o)
}

// isSafetensors finds files that stand for their folder, since they are no
// model without the configuration and tokenizer beside them.
func isSafetensors(name string) bool {
	return strings.HasSuffix(name, ".safetensors") || strings.HasSuffix(name, ".safetensors.index.json")
}

// hubHint helps someone who gave a model's name without "hf:".
func hubHint(argument string) string {
	if r, err := hub.ParseReference("hf:" + argument); err == nil && r.Path == "" && !isGGUF(argument) {
		return "; for a model on Hugging Face, write hf:" + argument
	}
	return ""
}

func isGGUF(name string) bool { return strings.EqualFold(filepath.Ext(name), ".gguf") }
