//go:build unix

package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

func TestWeightsThatChangeInUseAreOneClearError(t *testing.T) {
	t.Parallel()
	weights, err := os.ReadFile(harness.Model(t, tiny))
	if err != nil {
		t.Fatal(err)
	}
	for name, change := range map[string]func(path string) error{
		"cut":         func(path string) error { return os.Truncate(path, 0) },
		"overwritten": func(path string) error { return os.WriteFile(path, make([]byte, len(weights)), 0o600) },
	} {
		path := harness.File(t, name+".gguf", weights)
		server := harness.Command{Path: harness.Mkbundle(t), Args: []string{"run", path, "-t", "2", "-np", "1", "--log-disable"}}.Serve(t)
		want := name + ".gguf was changed while in use"

		// The change falls into a batch of these replies, which go on for minutes.
		response := server.Request(t, "/completion", harness.JSON{"prompt": "a", "n": 128, "stream": true, "ignore_eos": true})
		if _, err := response.Body.Read(make([]byte, 1)); err != nil || change(path) != nil {
			t.Fatal(name, err)
		}
		stream, err := io.ReadAll(response.Body)
		if response.Body.Close(); err != nil || !strings.Contains(string(stream), want) {
			t.Errorf("%s: the stream ends with %s, %v", name, stream[max(0, len(stream)-200):], err)
		}
		hello := harness.JSON{"messages": []harness.JSON{{"role": "user", "content": "Hi"}}}
		if status, answer := server.Fetch(t, "/v1/chat/completions", hello); status != http.StatusInternalServerError || !strings.Contains(answer, want) {
			t.Errorf("%s: got %d %s", name, status, answer)
		}
		for path, body := range map[string]harness.JSON{"/props": nil, "/v1/models": nil, "/api/show": {"model": name, "verbose": true}} {
			server.Fetch(t, path, body)
		}
		if log := server.Stderr.String(); strings.Contains(log, "goroutine") {
			t.Errorf("%s: the server wrote:\n%s", name, log)
		}
	}
}

func TestAContextBeyondTheMemoryLimitIsCutOrNoted(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		return // only its limits are read
	}
	root := t.TempDir()
	for name, text := range map[string]string{
		"proc/meminfo": "MemAvailable: 8000000 kB\n", "proc/self/cgroup": "0::/\n",
		"sys/fs/cgroup/memory.high": "67108864\n", "sys/fs/cgroup/memory.stat": "anon 0\nshmem 66800000\n",
	} {
		if path := filepath.Join(root, name); os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	for context, want := range map[string]string{"0": "a context of 512 tokens takes", "2048": "a context of 2048 tokens takes"} {
		result := harness.Command{Path: harness.Bundle(t, tiny), Args: []string{"-p", "a", "-n", "1", "-c", context}, Env: []string{"MKBUNDLE_SYSROOT=" + root}}.Run(t)
		if result.OK(t); !strings.Contains(result.Stderr, want) {
			t.Errorf("-c %s: got %q, want %q", context, result.Stderr, want)
		}
	}
}
