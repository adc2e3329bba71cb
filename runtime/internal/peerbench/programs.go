package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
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

// flags are spelled alike by both programs.
func (b *bench) flags(t test) []string {
	n := strconv.Itoa
	return []string{"-p", n(t.prompt), "-n", n(t.generate), "-d", n(t.depth), "-t", n(b.threads), "-ngl", "0", "-r", "1"}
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

// ours returns tokens a second.
func (b *bench) ours(t test) (float64, error) {
	out, err := output(b.mkbundle, append([]string{"run", t.path, "bench", "--json"}, b.flags(t)...)...)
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

func (b *bench) theirs(t test, setting []string) (float64, error) {
	out, err := output(b.peer, append(append([]string{"-m", t.path, "-o", "jsonl"}, setting...), b.flags(t)...)...)
	if err != nil {
		return 0, err
	}
	var report struct {
		Speed float64 `json:"avg_ts"`
	}
	err = json.Unmarshal(out, &report)
	return report.Speed, err
}

// bestSetting tries llama.cpp's defaults, then without repacking, then the faster of those without flash attention.
func (b *bench) bestSetting(t test) (best []string, err error) {
	fastest := -1.0
	try := func(repack, flash string) {
		if err != nil {
			return
		}
		setting := []string{"--repack", repack, "-fa", flash}
		var speed float64
		if speed, err = b.theirs(t, setting); speed > fastest {
			best, fastest = setting, speed
		}
	}
	try("1", "on")
	try("0", "on")
	try(best[1], "off")
	return best, err
}
