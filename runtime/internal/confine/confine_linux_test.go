//go:build amd64 || arm64

package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Confinement cannot be undone, so each policy is tried in a process of its own.
const policyVariable = "CONFINE_TEST_POLICY"

func TestMain(m *testing.M) {
	if name := os.Getenv(policyVariable); name != "" {
		fmt.Print(strings.Join(whatWorks(name), " "))
		os.Exit(0)
	}
	m.Run()
}

// whatWorks confines the process, then tries things on a thread that is older
// than that. It touches only its own folder and its own listeners.
func whatWorks(policy string) (works []string) {
	tcp, tcpErr := net.Listen("tcp", "127.0.0.1:0")
	local, localErr := net.Listen("unix", "socket")
	self, selfErr := os.Executable()
	if err := errors.Join(tcpErr, localErr, selfErr); err != nil {
		return []string{err.Error()}
	}
	dial := func(network, address string) func() error {
		return func() error { _, err := net.Dial(network, address); return err }
	}
	attempts := []struct {
		name string
		try  func() error
	}{
		{"exec", (&exec.Cmd{Path: self, Args: []string{self, "-test.list=none"}, Env: []string{}, Stdin: os.Stdin, Stdout: os.Stderr, Stderr: os.Stderr}).Run},
		{"tcp", dial("tcp", tcp.Addr().String())},
		{"udp", func() error { _, err := net.ListenPacket("udp", "127.0.0.1:0"); return err }},
		{"unix", dial("unix", local.Addr().String())},
		{"read", func() error { _, err := os.ReadFile("secret"); return err }},
		{"write", func() error { return os.WriteFile("new", nil, 0o600) }},
		{"chmod", func() error { return os.Chmod("secret", 0o600) }},
		{"device", func() error { return os.WriteFile(os.DevNull, nil, 0o600) }},
		{"meminfo", func() error { _, err := os.ReadFile("/proc/meminfo"); return err }},
	}
	step := make(chan bool)
	go func() {
		runtime.LockOSThread()
		step <- true
		<-step
		for _, attempt := range attempts {
			if err := attempt.try(); err == nil {
				works = append(works, attempt.name)
			} else if !errors.Is(err, fs.ErrPermission) {
				works = append(works, err.Error())
			}
		}
		step <- true
	}()
	<-step
	works = apply(policy)
	step <- true
	<-step
	return works
}

func apply(name string) (problems []string) {
	p := Policy{AllFiles: name == "chat", GPU: name == "gpu"}
	switch name {
	case "none":
	case "Landlock alone":
		if err := restrictFiles(p); err != nil {
			problems = []string{err.Error()}
		}
	default:
		problems = Apply(p).Problems
	}
	return problems
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[string]string{
		"none":           "exec tcp udp unix read write chmod device meminfo",
		"chat":           "read write chmod device meminfo",
		"server":         "meminfo",
		"gpu":            "unix chmod device meminfo",
		"Landlock alone": "udp unix chmod meminfo",
	} {
		t.Run(policy, func(t *testing.T) {
			if policy != "none" && policy != "chat" && landlockVersion() == 0 {
				t.Skip("this kernel has no Landlock")
			}
			if sinceTCP := 4; policy == "Landlock alone" && landlockVersion() < sinceTCP {
				want = "tcp " + want
			}
			folder := t.TempDir()
			if err := os.WriteFile(filepath.Join(folder, "secret"), nil, 0o600); err != nil {
				t.Fatal(err)
			}
			self, _ := os.Executable()
			command := exec.Command(self)
			command.Dir, command.Env = folder, []string{policyVariable + "=" + policy}
			got, err := command.Output()
			if strings.Contains(string(got), "needs Linux 7.0") {
				t.Skip("this test was built with cgo, and Landlock of that version cannot reach its threads")
			}
			if err != nil || string(got) != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
		})
	}
}
