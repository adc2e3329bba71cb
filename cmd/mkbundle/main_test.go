package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

// asProgram makes the test binary, and any bundle made of it, run main. That
// saves linking the program a second time.
const asProgram = "MKBUNDLE_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// workspace is a folder that holds model.gguf, and an environment without the
// user's settings.
type workspace struct {
	*testing.T
	folder, cache, packer string
	environment           []string
}

var tinyModel = testmodel.Options{Width: 64, Type: quant.Q8_0}

func newWorkspace(t *testing.T) *workspace {
	t.Parallel()
	packer, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	w := &workspace{T: t, folder: t.TempDir(), cache: t.TempDir(), packer: packer}
	w.environment = []string{asProgram + "=1", "MKBUNDLE_CACHE=" + w.cache, "HF_HUB_OFFLINE=1", "GOCOVERDIR=" + t.TempDir()}
	w.environment = append(w.environment, "MKBUNDLE_SYSROOT="+t.TempDir()) // no GPU and no nvcc
	w.write("model.gguf", testmodel.Bytes(tinyModel))
	return w
}

func (w *workspace) path(name string) string { return filepath.Join(w.folder, name) }

func (w *workspace) write(name string, data []byte) {
	w.Helper()
	if err := os.WriteFile(w.path(name), data, 0o700); err != nil {
		w.Fatal(err)
	}
}

func (w *workspace) read(name string) []byte {
	w.Helper()
	data, err := os.ReadFile(w.path(name))
	if err != nil {
		w.Fatal(err)
	}
	return data
}

func (w *workspace) listing() (names string) {
	entries, _ := os.ReadDir(w.folder)
	for _, entry := range entries {
		names += entry.Name() + " "
	}
	return names
}

func (w *workspace) command(program string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(w.Context(), program, arguments...)
	command.Dir, command.Env = w.folder, w.environment
	command.Stdout, command.Stderr = new(bytes.Buffer), new(bytes.Buffer)
	return command
}

func (w *workspace) finish(command *exec.Cmd, err error) (code int, stdout, stderr string) {
	w.Helper()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		w.Fatal(err)
	}
	return command.ProcessState.ExitCode(), command.Stdout.(*bytes.Buffer).String(), command.Stderr.(*bytes.Buffer).String()
}

// succeeds returns the standard output.
func (w *workspace) succeeds(program string, arguments ...string) string {
	w.Helper()
	command := w.command(program, arguments...)
	code, stdout, stderr := w.finish(command, command.Run())
	if code != 0 {
		w.Fatalf("%q: exit code %d: %s", arguments, code, stderr)
	}
	return stdout
}

// fails expects one line on standard error, and no new file.
func (w *workspace) fails(wantCode int, want, program string, arguments ...string) {
	w.Helper()
	before := w.listing()
	command := w.command(program, arguments...)
	code, stdout, stderr := w.finish(command, command.Run())
	if code != wantCode || stdout != "" || !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 || strings.Contains(stderr, "\x1b") {
		w.Errorf("%q: exit code %d, output %q and %q; want %d and %q", arguments, code, stdout, stderr, wantCode, want)
	}
	if after := w.listing(); after != before {
		w.Errorf("%q left %s", arguments, after)
	}
}

func words(line string) []string { return strings.Fields(line) }

func TestHelpAndVersion(t *testing.T) {
	w := newWorkspace(t)
	for line, want := range map[string]string{
		"help": "mkbundle create MODEL", "--help": "mkbundle run MODEL", "help run": "--quant TYPE", "create -h": "--output FILE",
		"version": target, "run hf:owner/tiny --help": "--temp", "run hf:owner/tiny --server --help": "--port",
		"run hf:owner/tiny -v --help": "--temp", "run hf:owner/tiny --completions bash": "compgen",
	} {
		if got := w.succeeds(w.packer, words(line)...); !strings.Contains(got, want) {
			t.Errorf("%s prints %q, without %q", line, got, want)
		}
	}
}

func TestUsageErrors(t *testing.T) {
	w := newWorkspace(t)
	for line, want := range map[string]string{
		"craete":                                  `unknown command "craete"`,
		"create":                                  "needs a model",
		"verify a b":                              "takes one bundle",
		"update a --keep-runtime --target all":    "contradicts",
		"create model.gguf -o out --licence x":    "try --license",
		"create model.gguf -o out --target mac":   "darwin/arm64",
		"create model.gguf -o out --sign=":        "--sign has an empty value",
		"verify a --key=":                         "--key has an empty value",
		"update a --output=":                      "--output has an empty value",
		"update a --chat-template-file=":          "empty value",
		"update a --target=":                      "empty value",
		"update a -o model.gguf":                  "mkbundle create",
		"create model.gguf -o out.gguf --add x":   "--add does not apply",
		"create model.gguf":                       "add -o",
		"create model.gguf chat -o out":           "go after --",
		"create model.gguf -o out --temp 0":       "go after --",
		"create model.gguf -o out --quant q3":     "f16, bf16, q8_0",
		"create model.gguf -o out -- --tmep 0":    "--tmep",
		"create model.gguf -o out.gguf -- --port": "cannot hold default arguments",
		"run":                        "needs a model",
		"run --temp 0 model.gguf":    "go after the model",
		"run hf:owner/tiny --tmep 0": "--tmep",
	} {
		w.fails(exitUsage, want, w.packer, words(line)...)
	}
}
