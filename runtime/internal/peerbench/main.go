// Command peerbench measures mkbundle and its peers in turn, and prints their
// ratios beside the machine's ceilings, as a Markdown table.
//
//	peerbench --mkbundle PATH --peer [NAME=]PATH... [--rounds N] [MODEL[@DEPTH]...]
//
// A peer is any program with llama-bench's flags and output. A MODEL is a GGUF file,
// hf:REPO,QUANT or, for random weights, SHAPE[,TYPE[,LAYERS]]. The default is all
// those of docs/evidence/performance.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/internal/host"
	"mkbundle/runtime/internal/backend/cpu/kernel"
)

type bench struct {
	mkbundle                          string
	kernels                           []*kernel.Set
	peers                             []peer
	machine                           *machine
	rounds, threads, prompt, generate int
}

func main() {
	var b bench
	pflag.StringVar(&b.mkbundle, "mkbundle", "bin/mkbundle", "the mkbundle to measure")
	kernels := pflag.StringSlice("cpu-kernels", []string{kernel.Available()[0].Name}, "its instruction sets, with commas between them")
	peers := pflag.StringArray("peer", []string{"llama-bench"}, "a llama-bench, as `[NAME=]PATH`; may be repeated")
	pflag.IntVar(&b.rounds, "rounds", 3, "turns that each program takes")
	pflag.IntVarP(&b.threads, "threads", "t", host.Cores(), "threads")
	pflag.IntVarP(&b.prompt, "prompt", "p", 512, "tokens of prefill, or 0 for no such test")
	pflag.IntVarP(&b.generate, "generate", "n", 64, "tokens to decode, or 0 for no such test")
	pflag.Parse()
	if err := b.run(*kernels, *peers, pflag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "peerbench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(kernels, peers, models []string) (err error) {
	if min(b.rounds, b.threads, b.prompt+b.generate) < 1 || min(b.prompt, b.generate) < 0 {
		return errors.New("rounds, threads and one of the token counts must be at least 1")
	}
	if b.peers, err = findPeers(peers); err != nil {
		return err
	}
	if b.kernels, err = findKernels(kernels); err != nil {
		return err
	}
	b.machine = newMachine(b.threads)
	if len(models) == 0 {
		models = documented
	}
	fmt.Printf("%s, %d threads\n\n", host.Processor(), b.threads)
	fmt.Println("| model | test | kernels | mkbundle | peer | its speed | its setting | ratio (lowest to highest) | share of the ceiling |")
	fmt.Println("|---|---|---|--:|---|--:|---|---|--:|")
	for _, model := range models {
		if err := b.compareOn(model); err != nil {
			return fmt.Errorf("%s: %w", model, err)
		}
	}
	return nil
}

// compareOn prints the rows for prefill, and then those for decode.
func (b *bench) compareOn(model string) error {
	scratch, err := os.MkdirTemp("", "peerbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	folder := filepath.Join(scratch, "model")
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	w, err := b.prepare(model, folder)
	if err != nil {
		return err
	}
	cost, err := measureCost(w)
	if err == nil && b.prompt > 0 {
		err = b.compare(test{workload: w, prompt: b.prompt}, ceiling{b.machine.products, cost.products, "GMAC/s"})
	}
	if err == nil && b.generate > 0 {
		err = b.compare(test{workload: w, generate: b.generate}, ceiling{func(*kernel.Set) float64 { return b.machine.bandwidth() }, cost.bytes, "GB/s"})
	}
	return err
}

// A ceiling is the rate that limits a test, and how much of it a token takes.
type ceiling struct {
	measure func(*kernel.Set) float64
	each    float64
	unit    string
}

// compare prints a row for each instruction set and peer.
func (b *bench) compare(t test, c ceiling) error {
	rivals := b.rivals(t)
	if len(rivals) == 0 {
		return fmt.Errorf("no peer runs %s", t)
	}
	ours, theirs, highest := make([][]float64, len(b.kernels)), make([][]float64, len(rivals)), make([]float64, len(b.kernels))
	for range b.rounds {
		for i, set := range b.kernels {
			// A shared machine's limits drift, so they are measured beside the programs.
			highest[i] = max(highest[i], c.measure(set))
			speed, err := b.ours(t, set)
			if err != nil {
				return err
			}
			ours[i] = append(ours[i], speed)
		}
		for i, r := range rivals {
			speed, err := b.theirs(t, r)
			if err != nil {
				return err
			}
			theirs[i] = append(theirs[i], speed)
		}
	}
	for i, set := range b.kernels {
		for j, r := range rivals {
			fmt.Printf("| %s | %s | `%s` | %.1f | %s | %.1f | %s | %s | %.0f%% of %.0f %s |\n", t.name, t, set.Name, median(ours[i]),
				r.name, median(theirs[j]), r.setting, ratio(ours[i], theirs[j]), 100*median(ours[i])*c.each/highest[i], highest[i]/1e9, c.unit)
		}
	}
	return nil
}

// ratio sums up the quotients of each round's speeds.
func ratio(ours, theirs []float64) string {
	ratios := make([]float64, len(ours))
	for round := range ratios {
		ratios[round] = ours[round] / theirs[round]
	}
	return fmt.Sprintf("**%.2f** (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func median(x []float64) float64 {
	sorted := slices.Sorted(slices.Values(x))
	return (sorted[(len(x)-1)/2] + sorted[len(x)/2]) / 2
}
