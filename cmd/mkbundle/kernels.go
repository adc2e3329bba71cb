package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/gpu/jit"
	"mkbundle/internal/gguf"
)

// ptxFlags say whether a bundle gets PTX. By default it does if there is any.
type ptxFlags struct {
	insist, decline bool
	// kept has the types of the matrices that the PTX of the bundle being updated
	// was packed for, if that is to stay.
	kept []string
}

func (p *ptxFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&p.insist, "ptx", false, "fail unless PTX can be added, with which NVIDIA users need no CUDA toolkit")
	flags.BoolVar(&p.decline, "no-ptx", false, "add no PTX")
}

// keep notes what a bundle's PTX is for, if it has any.
func (p *ptxFlags) keep(b *bundler.Bundle) error {
	if _, err := fs.Stat(b.Files, "ptx"); err != nil {
		return nil
	}
	for _, w := range b.Weights {
		types, err := matrixTypes(w.Data, int64(len(w.Data)))
		if err != nil {
			return err
		}
		p.kept = append(p.kept, types...)
	}
	return nil
}

func (p *ptxFlags) checkKept(types []string) error {
	for _, name := range types {
		if p.kept != nil && !slices.Contains(p.kept, name) {
			return fmt.Errorf("the bundle's PTX was not packed for %s weights; leave --keep-runtime out", name)
		}
	}
	return nil
}

// kernelMembers returns what a bundle needs for GPUs: the sources, and perhaps PTX
// for matrices of the given types. A runtime other than this program may have
// other kernels, so it is left to use those that it embeds.
func kernelMembers(ctx context.Context, types []string, p ptxFlags, foreign bool) (map[string][]byte, error) {
	members, err := jit.SourceMembers()
	if foreign {
		clear(members)
	}
	if err != nil || p.decline || foreign && !p.insist {
		return members, err
	}
	ptx, err := jit.PTXMembers(ctx, "", jit.Request{Types: types, Progress: os.Stderr})
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && p.insist:
		return nil, fmt.Errorf("--ptx: %w", err)
	case err != nil && !errors.Is(err, jit.ErrNoCompiler):
		fmt.Fprintf(os.Stderr, "The bundle gets no PTX: %v\n", err)
	}
	maps.Copy(members, ptx)
	return members, nil
}

// matrixTypes names the types of the model's matrices, some more than once.
func matrixTypes(head []byte, size int64) ([]string, error) {
	file, err := gguf.ParseHeader(head, size)
	if err != nil {
		return nil, err
	}
	var types []string
	for _, tensor := range file.Tensors {
		if len(tensor.Shape) > 1 {
			types = append(types, tensor.Type.String())
		}
	}
	return types, nil
}

// isKernelMember reports whether a member belongs to the bundle's runtime.
func isKernelMember(name string) bool {
	folder, _, _ := strings.Cut(name, "/")
	return folder == "kernels" || folder == "ptx"
}
