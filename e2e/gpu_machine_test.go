//go:build full && linux && amd64

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/standin"
	"mkbundle/internal/testkit/sysroot"
	"mkbundle/internal/testkit/testmodel"
)

// gpuModel has five layers with its output, and 1.7 MiB of weights for a GPU. All
// tests use its one type, since each set of types costs a run of g++.
var gpuModel = testmodel.Options{Layers: 4, Width: 256, FeedForward: 256, Type: quant.Q6_K}

var standins = sync.OnceValues(func() (*standin.Installation, error) { return standin.Install(harness.Shared("standins")) })

var gpuBundleMutex sync.Mutex

// gpuBundle returns the shared bundle of gpuModel, which has no PTX.
func gpuBundle(t *testing.T) string {
	t.Helper()
	gpuBundleMutex.Lock()
	defer gpuBundleMutex.Unlock()
	path := harness.Shared("gpu.bin")
	if _, err := os.Stat(path); err != nil {
		harness.Run(t, harness.Mkbundle(t), "create", harness.Model(t, gpuModel), "-o", path, "--no-ptx").OK(t)
	}
	return path
}

// A machine has stand-in GPUs and compilers, and an empty home.
type machine struct {
	*testing.T
	standins     standin.Installation
	root, bundle string
	// env goes after the machine's own variables, and so overrides them.
	env []string
	// wrapper, unless empty, is the command that starts the bundle.
	wrapper []string
}

// nvidia returns a machine with an sm_86, and marks the test as parallel.
func nvidia(t *testing.T, env ...string) *machine {
	t.Helper()
	t.Parallel()
	installation, err := standins()
	must(t, err)
	m := &machine{T: t, standins: *installation, root: t.TempDir(), bundle: gpuBundle(t), env: env}
	m.standins.Log = m.path("standin.log")
	must(t, sysroot.WriteFiles(m.root, map[string]string{"home/.profile": "", "tmp/.keep": ""}))
	must(t, sysroot.WriteMemory(m.root, 16<<30))
	return m
}

// ryzen returns a machine with a Ryzen 5600G, set up as its owners do.
func ryzen(t *testing.T, env ...string) *machine {
	t.Helper()
	m := nvidia(t, append([]string{
		"LD_LIBRARY_PATH=", "HSA_OVERRIDE_GFX_VERSION=9.0.0", "HSA_ENABLE_SDMA=0", "STANDIN_ARCH=gfx900", "STANDIN_INTEGRATED=1",
		// A recent kernel serves it from GTT.
		fmt.Sprint("STANDIN_VRAM=", sysroot.Ryzen5600G.GTT),
	}, env...)...)
	must(t, sysroot.Write(m.root, sysroot.Ryzen5600G))
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) set(env ...string) { m.env = append(m.env, env...) }

func (m *machine) command(args ...string) harness.Command {
	words := slices.Concat(m.wrapper, []string{m.bundle}, args)
	own := []string{"MKBUNDLE_SYSROOT=" + m.root, "HOME=" + m.path("home"), "TMPDIR=" + m.path("tmp")}
	return harness.Command{Path: words[0], Args: words[1:], Env: slices.Concat(m.standins.Env(), own, m.env), Timeout: 10 * time.Minute}
}

// run completes one token.
func (m *machine) run(args ...string) harness.Result {
	m.Helper()
	return m.command(with(oneToken, args...)...).Run(m)
}

// onGPU runs, checks that the whole model was on the GPU, and returns what was said.
func (m *machine) onGPU(args ...string) string {
	m.Helper()
	got := m.run(args...)
	got.OK(m)
	says(m.T, got.Stderr, "all 5 layers on Emulated")
	return got.Stderr
}

// onCPU runs, and checks that the CPU answered after one line with the phrases.
func (m *machine) onCPU(args []string, phrases ...string) {
	m.Helper()
	got := m.run(args...)
	if want := m.run("--gpu", "disable").OK(m); got.OK(m) != want {
		m.Errorf("got %q, want %q", got.Stdout, want)
	}
	if said := withoutProgress(got.Stderr); strings.Count(said, "\n") != 1 {
		m.Errorf("want one line, got:\n%s", said)
	}
	says(m.T, got.Stderr, append(phrases, "; using the CPU\n")...)
}

func withoutProgress(stderr string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(stderr)), func(line string) bool {
		return strings.HasPrefix(line, "compiling the GPU kernels")
	}), "")
}

// count returns how many of the stand-ins' records start so.
func (m *machine) count(prefix string) int {
	return len(slices.DeleteFunc(m.standins.Records(), func(record string) bool { return !strings.HasPrefix(record, prefix) }))
}

func (m *machine) wantCompiles(want int) {
	m.Helper()
	if got := m.count("compile "); got != want {
		m.Errorf("%d compiles, want %d", got, want)
	}
}

// library returns the one library in the home folder's cache.
func (m *machine) library() string {
	m.Helper()
	found, _ := filepath.Glob(m.path("home/.cache/mkbundle/gpu/*.so"))
	if len(found) != 1 {
		m.Fatalf("the cache has %v", found)
	}
	return found[0]
}

// rebuilt returns a packer that is built with other contents for some files.
func (m *machine) rebuilt(replacements map[string]string) string {
	m.Helper()
	overlay, err := json.Marshal(harness.JSON{"Replace": replacements})
	must(m.T, err)
	m.goCommand("build", "-overlay", harness.File(m, "overlay.json", overlay), "-o", m.path("rebuilt"), "./cmd/mkbundle")
	return m.path("rebuilt")
}

// goCommand runs the go tool in the main module.
func (m *machine) goCommand(args ...string) {
	m.Helper()
	command := exec.Command("go", args...)
	command.Dir, command.Env = filepath.Dir(m.standins.Kernels), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		m.Fatalf("%v\n%s", err, output)
	}
}

// installed returns a program that .ci/install has put in an environment of its own.
func installed(t *testing.T, path string) string {
	t.Helper()
	path = filepath.Join(cmp.Or(os.Getenv("MKBUNDLE_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache", "mkbundle-ci")), path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; .ci/run installs it", err)
	}
	return path
}

var smallServer = []string{"-c", "64", "-ub", "16", "-np", "1"}

// stormyNight takes two batches of smallServer, and its answer crosses a page.
const stormyNight = "It was a dark and stormy night"

// agrees serves the model, checks its answers against the CPU's, and returns what
// the server said.
func (m *machine) agrees(backend string, args ...string) string {
	m.Helper()
	// Rounding activations to 8 bits puts the two sides 0.005 to 0.01 apart on these
	// weights; docs/development/gpu-kernels.md has each side's share.
	const limit = 0.02
	gpu := m.agreesWithin(limit, stormyNight, 5, backend, with(smallServer, args...))
	gpu.Send(m, os.Interrupt)
	got := gpu.Wait(m)
	got.OK(m)
	return got.Stderr
}

// agreesWithin has the GPU write some tokens, then asks the CPU about each in turn.
// It returns the GPU's server.
func (m *machine) agreesWithin(limit float64, prompt string, tokens int, backend string, args []string) *harness.Server {
	m.Helper()
	gpu, cpu := m.command(with(greedy, args...)...).Serve(m), m.command(with(greedy, "--gpu", "disable")...).Serve(m)
	var health struct{ Backend string }
	if gpu.Call(m, "/health", nil, &health); health.Backend != backend {
		m.Fatalf("the backend is %q, want %q:\n%s", health.Backend, backend, gpu.Stderr.String())
	}
	context := tokenize(m.T, cpu, prompt)
	got := write(m.T, gpu, context, tokens)
	mean := divergence(follow(m.T, cpu, context, got), got)
	if m.Logf("mean divergence from the CPU: %.2g", mean); !(mean < limit) {
		m.Errorf("the limit is %g", limit)
	}
	return gpu
}

// compared is how many of the likeliest tokens are asked for.
const compared = 100

func write(t *testing.T, s *harness.Server, context []int32, tokens int) (got completion) {
	t.Helper()
	s.Call(t, "/completion", harness.JSON{"prompt": context, "n_predict": tokens, "n_probs": compared}, &got)
	if len(got.Probabilities) != tokens {
		t.Fatalf("got %d tokens, want %d", len(got.Probabilities), tokens)
	}
	return got
}

// follow returns a server's probabilities at each position of what another has written.
func follow(t *testing.T, s *harness.Server, context []int32, written completion) (own completion) {
	t.Helper()
	context = slices.Clone(context)
	for _, step := range written.Probabilities {
		own.Probabilities = append(own.Probabilities, write(t, s, context, 1).Probabilities...)
		context = append(context, step.ID)
	}
	return own
}

// divergence returns the mean KL divergence of got from want.
func divergence(want, got completion) (mean float64) {
	for i, step := range got.Probabilities {
		logprobs := map[int32]float64{}
		for _, candidate := range step.Top {
			logprobs[candidate.ID] = candidate.Logprob
		}
		// In this form no term is negative.
		for _, p := range want.Probabilities[i].Top[:compared/2] {
			q, listed := logprobs[p.ID]
			if !listed {
				q = step.Top[compared-1].Logprob
			}
			mean += math.Exp(p.Logprob)*(p.Logprob-q-1) + math.Exp(q)
		}
	}
	return mean / float64(len(got.Probabilities))
}
