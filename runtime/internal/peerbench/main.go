// Command peerbench measures mkbundle and llama-bench in turn, and prints their
// ratios beside the machine's ceilings, as a Markdown table.
//
//	peerbench --mkbundle PATH --peer PATH [--rounds N] [MODEL.gguf[@DEPTH]...]
//
// Without models it converts the SmolLM2 files of docs/performance.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/internal/host"
)

type bench struct {
	mkbundle, peer                    string
	rounds, threads, prompt, generate int
}

// A workload is a model, and how many tokens are in its context before each test.
type workload struct {
	path  string
	depth int
}

func main() {
	var b bench
	pflag.StringVar(&b.mkbundle, "mkbundle", "bin/mkbundle", "the mkbundle to measure")
	pflag.StringVar(&b.peer, "peer", "llama-bench", "llama.cpp's llama-bench")
	pflag.IntVar(&b.rounds, "rounds", 3, "turns that each program takes")
	pflag.IntVarP(&b.threads, "threads", "t", host.Cores(), "threads")
	pflag.IntVarP(&b.prompt, "prompt", "p", 512, "tokens of prefill")
	pflag.IntVarP(&b.generate, "generate", "n", 64, "tokens to decode")
	pflag.Parse()
	if err := b.run(pflag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "peerbench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(args []string) error {
	if min(b.rounds, b.threads, b.prompt, b.generate) < 1 {
		return errors.New("rounds, threads and token counts must be at least 1")
	}
	if _, err := exec.LookPath(b.peer); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "peerbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	workloads, err := b.workloads(args, scratch)
	if err != nil {
		return err
	}
	machine := newMachine(b.threads)
	fmt.Printf("%s, %d threads, %s kernels\n\n", host.Processor(), b.threads, machine.kernels.Name)
	fmt.Println("| model | test | mkbundle | llama.cpp | its setting | ratio (lowest to highest) | share of the ceiling |\n|---|---|--:|--:|---|---|--:|")
	for _, w := range workloads {
		if err := b.compare(w, machine); err != nil {
			return fmt.Errorf("%s: %w", w.path, err)
		}
	}
	return nil
}

func (b *bench) workloads(args []string, scratch string) (workloads []workload, err error) {
	for _, arg := range args {
		w := workload{path: arg}
		if at := strings.LastIndexByte(arg, '@'); at >= 0 {
			if depth, err := strconv.Atoi(arg[at+1:]); err == nil {
				w = workload{arg[:at], depth}
			}
		}
		workloads = append(workloads, w)
	}
	if len(args) > 0 {
		return workloads, nil
	}
	for _, m := range []struct {
		size, quant string
		depth       int
	}{{"1.7B", "Q4_K_M", 0}, {"1.7B", "Q4_0", 0}, {"1.7B", "Q8_0", 0}, {"135M", "Q8_0", 4096}} {
		folder := filepath.Join(scratch, m.size+m.quant)
		w := workload{filepath.Join(folder, fmt.Sprintf("SmolLM2 %s %s.gguf", m.size, m.quant)), m.depth}
		if err := b.convert("hf:HuggingFaceTB/SmolLM2-"+m.size+"-Instruct", m.quant, folder, w.path); err != nil {
			return nil, err
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}

// convert leaves a GGUF at path, which is in the folder.
func (b *bench) convert(model, quant, folder, path string) error {
	bundle := folder + ".bin"
	if _, err := output(b.mkbundle, "create", model, "--quant", strings.ToLower(quant), "--no-ptx", "-o", bundle); err != nil {
		return err
	}
	if _, err := output(b.mkbundle, "extract", bundle, "-o", folder); err != nil {
		return err
	}
	return errors.Join(os.Remove(bundle), os.Rename(filepath.Join(folder, "model.gguf"), path))
}

// compare prints a row for prefill and one for decode.
func (b *bench) compare(w workload, m *machine) error {
	cost, err := measureCost(w)
	if err != nil {
		return err
	}
	for _, t := range []test{{workload: w, prompt: b.prompt}, {workload: w, generate: b.generate}} {
		setting, err := b.bestSetting(t)
		if err != nil {
			return err
		}
		var ours, theirs, ratios []float64
		// A shared machine's limits drift, so they are measured beside the programs.
		ceiling, each, unit := m.bandwidth, cost.bytes, "GB/s"
		if t.prompt > 0 {
			ceiling, each, unit = m.products, cost.products, "GMAC/s"
		}
		highest := 0.0
		for range b.rounds {
			highest = max(highest, ceiling())
			our, ourErr := b.ours(t)
			their, theirErr := b.theirs(t, setting)
			if err := errors.Join(ourErr, theirErr); err != nil {
				return err
			}
			ours, theirs, ratios = append(ours, our), append(theirs, their), append(ratios, our/their)
		}
		fmt.Printf("| %s | %s | %.1f | %.1f | `%s` | **%.2f** (%.2f to %.2f) | %.0f%% of %.0f %s |\n", strings.TrimSuffix(filepath.Base(w.path), ".gguf"),
			t, median(ours), median(theirs), strings.Join(setting, " "), median(ratios), slices.Min(ratios), slices.Max(ratios),
			100*median(ours)*each/highest, highest/1e9, unit)
	}
	return nil
}

func median(x []float64) float64 {
	sorted := slices.Sorted(slices.Values(x))
	return (sorted[(len(x)-1)/2] + sorted[len(x)/2]) / 2
}
