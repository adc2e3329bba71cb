// Package jit compiles the GPU kernels with the vendor's compiler on the user's
// machine, and keeps the results in a cache.
package jit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"mkbundle/kernels"
)

// ErrNoCompiler is wrapped by a build that found no compiler to start.
var ErrNoCompiler = errors.New("no compiler")

// A Request says what to build and how.
type Request struct {
	// Target is sm_86 or gfx900 for a shared library, or compute_75 for PTX.
	// Several of AMD's, with commas between them, go into one library.
	Target string
	// Types names the weight types that need kernels; nil means all.
	Types []string
	// Bundle holds the members of the running bundle, or is nil. The sources that
	// it carries are compiled, provided that they are this program's own.
	Bundle fs.FS
	// Driver is the newest CUDA version that NVIDIA's driver runs, such as "12.4",
	// or empty. It rules out the compilers that are too new for it.
	Driver string

	// Recompile replaces a cached entry, and NoCompile starts no compiler.
	Recompile, NoCompile bool
	// Timeout bounds the build, with any wait for another process's. Zero means
	// five minutes.
	Timeout time.Duration
	// Progress, unless nil, is told when a build takes time.
	Progress io.Writer
}

// Build returns the cached entry for the request, compiling it first if needed.
// Of several processes that ask at once, one compiles and the others wait.
func (c *Cache) Build(ctx context.Context, r Request) (*Entry, error) {
	if !regexp.MustCompile(`^((sm_|compute_)[0-9a-f]{2,5}|gfx[0-9a-f]{2,5}(,gfx[0-9a-f]{2,5})*)$`).MatchString(r.Target) {
		return nil, fmt.Errorf("%q is not a GPU target such as sm_86 or gfx900", r.Target)
	}
	sources, err := checkedSources(r.Bundle)
	if err != nil {
		return nil, err
	}
	name := r.entryName()
	if entry := c.find(name); entry != nil && !r.Recompile {
		return entry, nil
	}
	if r.NoCompile {
		return nil, noCompiler{fmt.Sprintf("no kernels for %s are cached, and --nocompile forbids building them", r.Target)}
	}

	timeout := cmp.Or(r.Timeout, 5*time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("did not finish in %v (--compile-timeout allows more)", timeout))
	defer cancel()
	compilers, err := r.compilers(ctx)
	if err != nil {
		return nil, err
	}
	if c.dir == "" {
		return nil, c.problem
	}
	unlock, err := c.lock(ctx, name, r)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if entry := c.find(name); entry != nil && !r.Recompile {
		return entry, nil
	}
	return c.compile(ctx, name, r, sources, compilers)
}

// entryName covers all that decides the result, except for the compiler: an entry
// stays good when the toolkit is upgraded or removed.
func (r Request) entryName() string {
	key := append([]string{sourceHash(), runtime.GOOS, runtime.GOARCH}, kernels.Args(r.Target, r.Types)...)
	sum := sha256.Sum256([]byte(strings.Join(key, "\x00")))
	extension := ".so"
	if r.wantsPTX() {
		extension = ".ptx"
	}
	return fmt.Sprintf("%s-%x%s", r.Target, sum[:8], extension)
}

func (r Request) wantsPTX() bool { return strings.HasPrefix(r.Target, "compute_") }

// noCompiler is ErrNoCompiler with a better message.
type noCompiler struct{ message string }

func (e noCompiler) Error() string { return e.message }
func (e noCompiler) Unwrap() error { return ErrNoCompiler }

// An Entry is a compiled file in the cache.
type Entry struct {
	// Path is the shared library or the PTX, and Log what its compiler printed.
	Path string `json:"path"`
	Log  string `json:"log"`
	// Compiler built it.
	Compiler Compiler `json:"compiler"`
	SHA256   string   `json:"sha256"`
	// Fresh is set when this very call compiled it.
	Fresh bool `json:"fresh"`
}

// Loadable returns a path by which this process can load the entry's library.
// That is Path, unless the cache is mounted noexec: then it is a copy in memory,
// which lasts as long as the process.
func (e *Entry) Loadable() (string, error) {
	file, err := os.Open(e.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return executablePath(file)
}
