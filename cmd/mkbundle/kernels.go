package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gguf"
)

// ptxFlags say whether a bundle gets PTX. By default it does if there is any.
type ptxFlags struct{ insist, decline bool }

func (p *ptxFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&p.insist, "ptx", false, "fail unless PTX can be added, with which NVIDIA users need no CUDA toolkit")
	flags.BoolVar(&p.decline, "no-ptx", false, "add no PTX")
}

// kernelMembers returns what a bundle needs for GPUs: the sources, and perhaps PTX
// for the model that starts with head. A runtime other than this program may have
// other kernels, so it is left to use those that it embeds.
func kernelMembers(ctx context.Context, head []byte, size int64, p ptxFlags, foreign bool) (map[string][]byte, error) {
	members, err := jit.SourceMembers()
	if foreign {
		clear(members)
	}
	if err != nil || p.decline || foreign && !p.insist {
		return members, err
	}
	types, err := matrixTypes(head, size)
	if err != nil {
		return nil, err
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
