package jit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mkbundle/internal/child"
)

// A Compiler is an installed nvcc or hipcc.
type Compiler struct {
	Path string `json:"path"`
	// Version is such as "12.4", or empty if the compiler did not say.
	Version string `json:"version"`
}

func (c Compiler) String() string { return strings.TrimSpace(c.Path + " " + c.Version) }

// A toolkit says where a vendor's compiler may be, besides on PATH.
type toolkit struct {
	product   string
	variables []string
	folders   []string // patterns
}

var toolkits = map[string]toolkit{
	"nvcc":  {"the CUDA toolkit", []string{"CUDA_PATH", "CUDA_HOME"}, []string{"/usr/local/cuda", "/opt/cuda", "/usr/local/cuda-*", "/usr/lib/cuda", "/usr"}},
	"hipcc": {"ROCm", []string{"HIP_PATH", "ROCM_PATH"}, []string{"/opt/rocm", "/opt/rocm-*", "/usr"}},
}

// FindCompilers returns the installed compilers of that name, "nvcc" or "hipcc":
// those on PATH, those that the toolkit's variables name, then those in the usual
// folders, which MKBUNDLE_SYSROOT relocates.
func FindCompilers(ctx context.Context, name string) []Compiler {
	var compilers []Compiler
	for _, path := range locate(name) {
		compilers = append(compilers, Compiler{path, parseVersion(ask(ctx, path, "--version"))})
	}
	return compilers
}

func locate(name string) []string {
	folders := filepath.SplitList(os.Getenv("PATH"))
	for _, variable := range toolkits[name].variables {
		if root := os.Getenv(variable); root != "" {
			folders = append(folders, filepath.Join(root, "bin"))
		}
	}
	for _, pattern := range toolkits[name].folders {
		matches, _ := filepath.Glob(filepath.Join(os.Getenv("MKBUNDLE_SYSROOT"), pattern, "bin"))
		slices.Reverse(matches) // newest first
		folders = append(folders, matches...)
	}
	var paths, seen []string
	for _, folder := range folders {
		// A relative folder would run whatever lies beside a downloaded bundle.
		if !filepath.IsAbs(folder) {
			continue
		}
		path, err := exec.LookPath(filepath.Join(folder, name))
		if err != nil {
			continue
		}
		if resolved, err := filepath.EvalSymlinks(path); err == nil && !slices.Contains(seen, resolved) {
			paths, seen = append(paths, path), append(seen, resolved)
		}
	}
	return paths
}

// ask returns what a compiler prints for a question, or "" if it fails.
func ask(ctx context.Context, path, question string) string {
	var output child.Output
	cmd := exec.Command(path, question)
	// Without a target, hipcc starts a tool that opens every GPU.
	cmd.Env = append(compilerEnvironment(cmd), "HCC_AMDGPU_TARGET=gfx900")
	cmd.Stdout = &output
	if child.Run(ctx, cmd) != nil {
		return ""
	}
	return output.String()
}

// compilerEnvironment asks for messages in English, which can be diagnosed, and
// keeps hipcc from handing its work to an nvcc that it sees on PATH.
func compilerEnvironment(cmd *exec.Cmd) []string {
	env := append(cmd.Environ(), "LC_ALL=C", "HIP_PLATFORM=amd")
	if os.Getenv("PATH") == "" {
		env = append(env, "PATH=/usr/local/bin:/usr/bin:/bin") // for g++
	}
	return env
}

func parseVersion(text string) string {
	if match := regexp.MustCompile(`(?:release|HIP version:) (\d+\.\d+)`).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

func splitVersion(version string) (major, minor int) {
	first, second, _ := strings.Cut(version, ".")
	major, _ = strconv.Atoi(first)
	minor, _ = strconv.Atoi(second)
	return major, minor
}

func compareVersions(a, b string) int {
	aMajor, aMinor := splitVersion(a)
	bMajor, bMinor := splitVersion(b)
	return cmp.Or(cmp.Compare(aMajor, bMajor), cmp.Compare(aMinor, bMinor))
}

// compilers returns those that may be able to build the request, best first.
func (r Request) compilers(ctx context.Context) ([]Compiler, error) {
	name := "nvcc"
	if strings.HasPrefix(r.Target, "gfx") {
		name = "hipcc"
	}
	found := FindCompilers(ctx, name)
	if len(found) == 0 {
		return nil, notFound(name)
	}
	if r.wantsPTX() {
		// The older the toolkit, the less its PTX can hold that an old driver lacks.
		slices.SortStableFunc(found, func(a, b Compiler) int { return compareVersions(a.Version, b.Version) })
	}
	var fit []Compiler
	var reasons []string
	for _, compiler := range found {
		// hipcc has no list of its targets: only compiling tells.
		if name == "hipcc" {
			fit = append(fit, compiler)
		} else if reason := r.ruleOut(ctx, compiler); reason == "" {
			fit = append(fit, compiler)
		} else {
			reasons = append(reasons, fmt.Sprintf("%s %s", compiler, reason))
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s: %w", name, context.Cause(ctx))
	case len(fit) == 0:
		return nil, noCompiler{strings.Join(reasons, ", and ")}
	}
	return fit, nil
}

// ruleOut says why an nvcc cannot serve the request, or returns "".
func (r Request) ruleOut(ctx context.Context, nvcc Compiler) string {
	if r.Driver != "" {
		// A library runs on any driver of its major version.
		major, _ := splitVersion(nvcc.Version)
		driverMajor, _ := splitVersion(r.Driver)
		tooNew := major > driverMajor
		if r.wantsPTX() {
			tooNew = compareVersions(nvcc.Version, r.Driver) > 0 && compareVersions(ptxDriver, r.Driver) > 0
		}
		if tooNew {
			return fmt.Sprintf("is too new for a driver of CUDA %s; update the driver", r.Driver)
		}
	}
	question := "--list-gpu-code"
	if r.wantsPTX() {
		question = "--list-gpu-arch"
	}
	if targets := strings.Fields(ask(ctx, nvcc.Path, question)); len(targets) > 0 && !slices.Contains(targets, r.Target) {
		return fmt.Sprintf("does not support %s; install a CUDA toolkit that does", r.Target)
	}
	return ""
}

func notFound(name string) error {
	kit := toolkits[name]
	return noCompiler{fmt.Sprintf("%s was not found; install %s, or set %s to its folder", name, kit.product, kit.variables[0])}
}
