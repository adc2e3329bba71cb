//go:build agents && linux

// Package agents runs the real Codex, Claude Code and OpenCode against a built bundle.
// They must be on the PATH, and nothing but loopback reachable; docs/clients.md has the command.
package agents

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// patience is for one run of an agent. Its server may see two.
const patience = 10 * time.Minute

type agent struct {
	name      string
	tool      string
	arguments string // of the tool, with a place for a command
	env, args func(url string) []string
	// resume, if set, has the arguments that go on after an overflow has ended the turn.
	resume func(url string, context int) []string
}

func codexArgs(url string, more ...string) []string {
	return append([]string{
		"-c", "model=local", "-c", "model_provider=local", "-c", `model_providers.local={name="local", base_url="` + url + `/v1"}`,
		"-c", "analytics.enabled=false", "-c", "feedback.enabled=false", "-c", "check_for_update_on_startup=false",
		"-c", "sandbox_mode=danger-full-access",
	}, more...)
}

var agents = []agent{
	{
		name: "codex", tool: "exec_command", arguments: `{"cmd": %q}`,
		env: func(string) []string { return nil },
		// Codex compacts only if it is told the context, and then does so before it overflows.
		args: func(url string) []string { return codexArgs(url, "exec", "--skip-git-repo-check", task) },
		resume: func(url string, context int) []string {
			return codexArgs(url, "-c", fmt.Sprint("model_context_window=", context), "exec", "--skip-git-repo-check", "resume", "--last", task)
		},
	},
	{
		name: "claude", tool: "Bash", arguments: `{"command": %q}`,
		env: func(url string) []string {
			return []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_AUTH_TOKEN=dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1"}
		},
		args: func(string) []string { return []string{"-p", task, "--allowedTools", "Bash(seq *),Bash(echo *)"} },
	},
	{
		name: "opencode", tool: "bash", arguments: `{"command": %q}`,
		env: func(url string) []string {
			return []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", `OPENCODE_CONFIG_CONTENT={
				"model": "local/model", "share": "disabled",
				"provider": {"local": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "` + url + `/v1", "apiKey": "dummy"}, "models": {"model": {}}}}}`}
		},
		args: func(string) []string { return []string{"run", task} },
	},
}

// A request is a line of the server's log.
type request struct {
	Status int
	Error  string
	Prompt int `json:"prompt_tokens"`
	Cached int `json:"cached_tokens"`
}

// run lets the agent follow the script to its end, and returns the requests that it made of the model.
func (a agent) run(t *testing.T, bundle string, context, calls int) (requests []request) {
	t.Helper()
	server := harness.Command{
		Path: bundle, Args: []string{"-c", fmt.Sprint(context), "--chat-template-kwargs", fmt.Sprintf(`{"calls": %d}`, calls), "--log-format", "json"},
		Timeout: 2 * patience,
	}.Serve(t)
	path, err := exec.LookPath(a.name)
	if err != nil {
		t.Fatal(err)
	}
	command := harness.Command{
		Path: path, Args: a.args(server.URL), Dir: t.TempDir(), Timeout: patience,
		Env: append(a.env(server.URL), "HOME="+t.TempDir(), "PATH="+os.Getenv("PATH"), "SHELL=/bin/bash"),
	}
	result := command.Run(t)
	if a.resume != nil && strings.Contains(result.Stderr, "context window") {
		command.Args = a.resume(server.URL, context)
		result = command.Run(t)
	}
	server.Send(t, syscall.SIGTERM)
	log := server.Wait(t).Stderr
	if !strings.Contains(result.Stdout, finished) {
		t.Fatalf("it wrote %.2000s\n%s\nand the server:\n%s", result.Stdout, result.Stderr[max(len(result.Stderr)-2000, 0):], log)
	}
	for line := range strings.Lines(log) {
		if r := (request{}); json.Unmarshal([]byte(line), &r) == nil && (r.Prompt > 0 || r.Status == http.StatusBadRequest) {
			requests = append(requests, r)
		}
	}
	t.Logf("context %d: %+v", context, requests)
	return requests
}

// checkReuse returns the first prompt of the tool loop, having checked that each is reused by the next.
// Much shorter ones, such as for a title, are not a part of it.
func checkReuse(t *testing.T, requests []request, least int) (first int) {
	t.Helper()
	longest, turns, before, worst := 0, 0, 0, 1.0
	for _, r := range requests {
		longest = max(longest, r.Prompt)
	}
	for _, r := range requests {
		if r.Error != "" {
			break
		}
		if r.Prompt < longest/5 {
			continue
		}
		if turns++; before == 0 {
			first = r.Prompt
		} else {
			worst = min(worst, float64(r.Cached)/float64(before))
		}
		before = r.Prompt
	}
	if t.Logf("%d turns reused at least %.2f%% of the turn before", turns, 100*worst); turns < least || worst < 0.95 {
		t.Errorf("want %d turns and 95%%", least)
	}
	return first
}

func TestAgents(t *testing.T) {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			err = fmt.Errorf("the interface %s is up; run this in a network namespace that has only loopback", i.Name)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range agents {
		t.Run(a.name, func(t *testing.T) {
			bundle := harness.Pack(t, scriptedModel(t, func(command string) string {
				return fmt.Sprintf(`<tool_call>{"name": %q, "arguments": `+a.arguments+`}</tool_call>`, a.tool, command)
			}))
			const calls = 5
			first := checkReuse(t, a.run(t, bundle, 1<<17, calls), calls+1)

			requests, overflows := a.run(t, bundle, first+24_000, steps), 0
			checkReuse(t, requests, 4)
			for _, r := range requests {
				if r.Error == "exceed_context_size_error" {
					overflows++
				} else if r.Error != "" {
					t.Errorf("a request failed with %s", r.Error)
				}
			}
			if overflows == 0 {
				t.Error("the context never overflowed")
			}
		})
	}
}
