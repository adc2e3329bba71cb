package jit

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// release holds the PTX that `make ptx` wrote before this program was built.
//
//go:embed release
var release embed.FS

// ptxTargets differ in the instructions that the kernels use, and are newest
// first. CUDA 13 no longer compiles the last.
var ptxTargets = []string{"compute_90", "compute_80", "compute_75", "compute_61"}

// nvcc stamps PTX with its own version of the language, and an older driver refuses
// it for that line alone. The kernels need no more than the version of CUDA 12.0.
const ptxVersion, ptxDriver = "8.0", "12.0"

// lowerPTXVersion rewrites the version line of a file of PTX, unless it is older already.
func lowerPTXVersion(file string) error {
	ptx, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	at := regexp.MustCompile(`(?m)^\.version (\d+\.\d+)`).FindSubmatchIndex(ptx)
	if at == nil || compareVersions(string(ptx[at[2]:at[3]]), ptxVersion) <= 0 {
		return nil
	}
	return os.WriteFile(file, slices.Replace(ptx, at[2], at[3], []byte(ptxVersion)...), 0o644)
}

// ptxMember names PTX in a bundle. The hash ties it to the sources it came from.
func ptxMember(target string) string {
	return fmt.Sprintf("ptx/%s-%.16s.ptx", target, sourceHash())
}

// releasePTX returns the PTX that this program carries for the target, or nil.
func releasePTX(target string) ([]byte, error) {
	compressed, err := release.ReadFile(path.Join("release", path.Base(ptxMember(target))+".zst"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(compressed, nil)
}

// PTXTargets returns the targets whose PTX a GPU such as sm_86 runs, best first.
// With "" it returns all.
func PTXTargets(gpu string) []string {
	level := func(target string) int {
		_, digits, _ := strings.Cut(target, "_")
		n, _ := strconv.Atoi(digits)
		return n
	}
	return slices.DeleteFunc(slices.Clone(ptxTargets), func(t string) bool { return gpu != "" && level(t) > level(gpu) })
}

// FindPTX returns the bundle's PTX for a target such as compute_80, or nil if it
// has none. With a nil bundle, it returns what a release build carries.
func FindPTX(bundle fs.FS, target string) ([]byte, error) {
	if bundle == nil {
		return releasePTX(target)
	}
	ptx, err := fs.ReadFile(bundle, ptxMember(target))
	if !errors.Is(err, fs.ErrNotExist) {
		return ptx, err
	}
	// A bundle that another program packed leaves the kernels to its runtime.
	if _, err := fs.Stat(bundle, sourceFolder); err != nil {
		return releasePTX(target)
	}
	return nil, nil
}

// PTXMembers returns PTX for all generations of NVIDIA GPUs, by its names in a
// bundle. It comes from this program if that is a release build, and else from
// nvcc, by way of the request with each target in turn. Targets that the installed
// toolkits lack are left out; if all are, the error wraps ErrNoCompiler.
func PTXMembers(ctx context.Context, cacheDir string, r Request) (map[string][]byte, error) {
	members := map[string][]byte{}
	for _, target := range ptxTargets {
		ptx, err := releasePTX(target)
		if err != nil {
			return nil, err
		}
		if ptx != nil && !r.Recompile {
			members[ptxMember(target)] = ptx
		}
	}
	if len(members) > 0 {
		return members, nil
	}
	// Cached PTX alone does not count, or the bundle would depend on history.
	if len(locate("nvcc")) == 0 {
		return nil, notFound("nvcc")
	}
	return OpenCache(cacheDir).buildPTX(ctx, r)
}

func (c *Cache) buildPTX(ctx context.Context, r Request) (map[string][]byte, error) {
	if r.Progress != nil {
		r.Progress = &lockedWriter{w: r.Progress}
	}
	entries, errs := make([]*Entry, len(ptxTargets)), make([]error, len(ptxTargets))
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	var group sync.WaitGroup
	for i, target := range ptxTargets {
		cores <- struct{}{}
		group.Go(func() {
			defer func() { <-cores }()
			r := r
			r.Target = target
			entries[i], errs[i] = c.Build(ctx, r)
		})
	}
	group.Wait()

	members := map[string][]byte{}
	for i, target := range ptxTargets {
		err := errs[i]
		if err == nil {
			members[ptxMember(target)], err = os.ReadFile(entries[i].Path)
		}
		if err != nil && !errors.Is(err, ErrNoCompiler) {
			return nil, err
		}
	}
	if len(members) == 0 {
		return nil, errs[0]
	}
	return members, nil
}
