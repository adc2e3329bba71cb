package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"

	"mkbundle/runtime/internal/backend/cpu/kernel"
)

// A test times a prompt or a generation, never both.
type test struct {
	workload
	prompt, generate int
}

func (t test) String() string {
	name := fmt.Sprint("prefill ", t.prompt)
	if t.generate > 0 {
		name = fmt.Sprint("decode ", t.generate)
	}
	if t.depth > 0 {
		name += fmt.Sprint(" at depth ", t.depth)
	}
	return name
}

// flags are spelled alike by all programs. Not every peer has one for the depth.
func (b *bench) flags(t test) []string {
	n := strconv.Itoa
	flags := []string{"-p", n(t.prompt), "-n", n(t.generate), "-t", n(b.threads), "-ngl", "0", "-r", "1"}
	if t.depth > 0 {
		flags = append(flags, "-d", n(t.depth))
	}
	return flags
}

func output(program string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	command := exec.Command(program, args...)
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(complaints.Bytes()))
	}
	return out, nil
}

// findKernels takes the names of instruction sets.
func findKernels(names []string) (sets []*kernel.Set, err error) {
	available := kernel.Available()
	for _, name := range names {
		i := slices.IndexFunc(available, func(s *kernel.Set) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("this CPU has no %q kernels", name)
		}
		sets = append(sets, available[i])
	}
	return sets, nil
}

// ours returns tokens a second.
func (b *bench) ours(t test, set *kernel.Set) (float64, error) {
	out, err := output(b.mkbundle, append([]string{"run", t.path, "bench", "--json", "--cpu-kernels", set.Name}, b.flags(t)...)...)
	if err != nil {
		return 0, err
	}
	var report struct {
		Prefill float64 `json:"prefill_tps"`
		Decode  float64 `json:"decode_tps"`
	}
	err = json.Unmarshal(out, &report)
	return report.Prefill + report.Decode, err
}
