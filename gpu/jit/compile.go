package jit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mkbundle/internal/child"
	"mkbundle/kernels"
)

// compile builds the entry with the first compiler that knows its target. The
// caller holds the entry's lock.
func (c *Cache) compile(ctx context.Context, name string, r Request, sources fs.FS, compilers []Compiler) (*Entry, error) {
	// What a killed build left is removed, and never reused: its compiler may
	// still be writing there.
	leftovers, _ := fs.Glob(os.DirFS(c.dir), name+".build*")
	for _, leftover := range leftovers {
		os.RemoveAll(filepath.Join(c.dir, leftover))
	}
	b := &build{request: r, output: name}
	var err error
	if b.folder, err = os.MkdirTemp(c.dir, name+".build"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(b.folder)
	if err := os.CopyFS(b.folder, sources); err != nil {
		return nil, fmt.Errorf("writing the kernel sources: %w", err)
	}
	if b.log, err = os.Create(filepath.Join(c.dir, name+".log")); err != nil {
		return nil, err
	}
	defer b.log.Close()

	var failure error
	for _, compiler := range compilers {
		output, err := b.runWithRemedies(ctx, compiler)
		if err == nil && r.wantsPTX() {
			err = lowerPTXVersion(filepath.Join(b.folder, name))
		}
		if err == nil {
			return c.store(name, filepath.Join(b.folder, name), compiler)
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%s %w; its log is %s", compiler, err, b.log.Name())
		}
		cause, advice := diagnose(output, err)
		failure = fmt.Errorf("%s failed for %s: %s; %sits log is %s", compiler, r.Target, cause, advice, b.log.Name())
		if advice != unknownTarget {
			break
		}
	}
	return nil, failure
}

// A build is a folder of sources, to be compiled into the file output there.
type build struct {
	request        Request
	folder, output string
	log            *os.File
}

// A remedy is the arguments that get a compiler past a complaint.
type remedy struct {
	complaint string
	args      []string
}

// remedies are for an nvcc that is older than the system. The kernels use little
// of the C and C++ libraries, and the self-test judges the result.
var remedies = []remedy{
	{"unsupported GNU version", []string{"-allow-unsupported-compiler"}},
	// From 2.41 on, glibc's GNU extensions declare cospi and others, which clash with CUDA's.
	{"exception specification is incompatible", []string{"-U_GNU_SOURCE", "-D_DEFAULT_SOURCE"}},
}

// runWithRemedies runs the compiler again for as long as a new remedy applies.
func (b *build) runWithRemedies(ctx context.Context, compiler Compiler) (string, error) {
	defer showProgress(b.request.Progress, fmt.Sprintf("compiling the GPU kernels for %s with %s, this once", b.request.Target, compiler))()
	extra, left := runtimePath(compiler), slices.Clone(remedies)
	for {
		output, err := b.run(ctx, compiler, extra)
		i := slices.IndexFunc(left, func(r remedy) bool { return strings.Contains(output, r.complaint) })
		if err == nil || i < 0 {
			return output, err
		}
		extra, left = append(extra, left[i].args...), slices.Delete(left, i, i+1)
	}
}

// runtimePath returns the arguments by which a library finds the HIP runtime that
// lies beside its hipcc, even if the system's loader was never told of that folder.
func runtimePath(compiler Compiler) []string {
	path, err := filepath.EvalSymlinks(compiler.Path)
	if err != nil || filepath.Base(compiler.Path) != "hipcc" {
		return nil
	}
	folder := filepath.Join(path, "..", "..", "lib")
	if _, err := os.Stat(filepath.Join(folder, "libamdhip64.so")); err != nil {
		return nil
	}
	return []string{"-Wl,-rpath," + folder}
}

// run starts the compiler, and returns what it printed.
func (b *build) run(ctx context.Context, compiler Compiler, extra []string) (string, error) {
	args := slices.Concat(extra, kernels.Args(b.request.Target, b.request.Types), []string{"-o", b.output})
	cmd := exec.Command(compiler.Path, args...)
	cmd.Dir = b.folder
	cmd.Env = compilerEnvironment(cmd)
	if checkWritable(os.TempDir()) != nil {
		cmd.Env = append(cmd.Env, "TMPDIR="+b.folder)
	}
	var output child.Output
	cmd.Stdout, cmd.Stderr = &output, &output

	fmt.Fprintln(b.log, "$", cmd)
	err := child.Run(ctx, cmd)
	if info, missing := os.Stat(filepath.Join(b.folder, b.output)); err == nil && (missing != nil || info.Size() == 0) {
		err = errors.New("it wrote no output")
	}
	fmt.Fprint(b.log, &output)
	if err != nil {
		fmt.Fprintln(b.log, err)
	}
	return output.String(), err
}

const unknownTarget = "install a toolkit that knows this GPU, or for AMD name an older one of its family in HSA_OVERRIDE_GFX_VERSION; "

// diagnose picks the line of a compiler's output that says most, and what to do
// about it if that is known.
func diagnose(output string, err error) (cause, advice string) {
	for _, known := range []struct{ pattern, advice string }{
		{`(?i)cannot find ROCm device library for|invalid target ID|unsupported (HIP |CUDA )?gpu architecture`, unknownTarget},
		{`cmath.* not found|standard C\+\+ header`, "install the C++ headers of the newest GCC on this system (libstdc++-N-dev); "},
		{`(gcc|g\+\+|cc1plus).*(No such file|not found)`, "install g++; "},
		{`/c\+\+/\S+\(\d+\): error`, "update the CUDA toolkit, or name an older g++, as in NVCC_PREPEND_FLAGS='-ccbin g++-13'; "},
		{`No space left on device`, "free some space, or name another folder with --cache-dir; "},
		{`(?i)error|fatal`, ""},
		{`\S`, ""},
	} {
		if line := regexp.MustCompile(`.*(?:` + known.pattern + `).*`).FindString(output); line != "" {
			return child.Quote(line), known.advice
		}
	}
	return err.Error(), ""
}
