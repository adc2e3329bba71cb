package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"mkbundle/gpu/jit"
)

// usualTargets cover every NVIDIA GPU from Turing on: a library also runs on
// later GPUs, through the PTX inside it if need be.
var usualTargets = []string{"sm_75", "sm_80", "sm_90", "compute_75", "compute_80", "compute_90"}

func pack(ctx context.Context, folder string, targets []string) error {
	if len(targets) == 0 {
		targets = usualTargets
	}
	// The shaders are in the program itself, so this target alone makes a kit without nvcc.
	targets = slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return target == "vulkan" })
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// Kernels of an earlier kit would not match this program.
	kernels := filepath.Join(folder, "kernels")
	if err := os.RemoveAll(kernels); err != nil {
		return err
	}
	if err := os.MkdirAll(kernels, 0o755); err != nil {
		return err
	}
	for _, target := range targets {
		compiled, err := compile(ctx, target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := copyFile(filepath.Join(kernels, target), compiled); err != nil {
			return err
		}
	}
	return copyFile(filepath.Join(folder, "gpukit"), self)
}

func compile(ctx context.Context, target string) (file string, err error) {
	entry, err := jit.OpenCache("").Build(ctx, jit.Request{Target: target, Progress: os.Stderr})
	if err != nil {
		return "", err
	}
	return entry.Path, nil
}

func copyFile(to, from string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o755)
}
