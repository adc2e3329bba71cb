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
)

type bench struct {
	mkbundle, kernels                 string
	peers                             []peer
	machine                           *machine
	rounds, threads, prompt, generate int
}

func main() {
	var b bench
	pflag.StringVar(&b.mkbundle, "mkbundle", "bin/mkbundle", "the mkbundle to measure")
	pflag.StringVar(&b.kernels, "cpu-kernels", "", "its instruction set (default: the best)")
	peers := pflag.StringArray("peer", []string{"llama-bench"}, "a llama-bench, as `[NAME=]PATH`; may be repeated")
	pflag.IntVar(&b.rounds, "rounds", 3, "turns that each program takes")
	pflag.IntVarP(&b.threads, "threads", "t", host.Cores(), "threads")
	pflag.IntVarP(&b.prompt, "prompt", "p", 512, "tokens of prefill, or 0 for no such test")
	pflag.IntVarP(&b.generate, "generate", "n", 64, "tokens to decode, or 0 for no such test")
	pflag.Parse()
	if err := b.run(*peers, pflag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "peerbench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(peers, models []string) (err error) {
	if min(b.rounds, b.threads, b.prompt+b.generate) < 1 || min(b.prompt, b.generate) < 0 {
		return errors.New("rounds, threads and one of the token counts must be at least 1")
	}
	if b.peers, err = findPeers(peers); err != nil {
		return err
	}
	if b.machine, err = newMachine(b.threads, b.kernels); err != nil {
		return err
	}
	if len(models) == 0 {
		models = documented
	}
	fmt.Printf("%s, %d threads, %s kernels\n\n", host.Processor(), b.threads, b.machine.kernels.Name)
	fmt.Println("| model | test | mkbundle | peer | its speed | its setting | ratio (lowest to highest) | share of the ceiling |")
	fmt.Println("|---|---|--:|---|--:|---|---|--:|")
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
		err = b.compare(test{workload: w, generate: b.generate}, ceiling{b.machine.bandwidth, cost.bytes, "GB/s"})
	}
	return err
}

// A ceiling is the rate that limits a test, and how much of it a token takes.
type ceiling struct {
	measure func() float64
	each    float64
	unit    string
}

// compare prints a row for each peer.
func (b *bench) compare(t test, c ceiling) error {
	rivals := b.rivals(t)
	if len(rivals) == 0 {
		return fmt.Errorf("no peer runs %s", t)
	}
	var ours []float64
	theirs, ratios := make([][]float64, len(rivals)), make([][]float64, len(rivals))
	highest := 0.0
	for range b.rounds {
		// A shared machine's limits drift, so they are measured beside the programs.
		highest = max(highest, c.measure())
		our, err := b.ours(t)
		if err != nil {
			return err
		}
		ours = append(ours, our)
		for i, r := range rivals {
			their, err := b.theirs(t, r)
			if err != nil {
				return err
			}
			theirs[i], ratios[i] = append(theirs[i], their), append(ratios[i], our/their)
		}
	}
	for i, r := range rivals {
		fmt.Printf("| %s | %s | %.1f | %s | %.1f | %s | **%.2f** (%.2f to %.2f) | %.0f%% of %.0f %s |\n",
			t.name, t, median(ours), r.name, median(theirs[i]), r.setting, median(ratios[i]), slices.Min(ratios[i]), slices.Max(ratios[i]),
			100*median(ours)*c.each/highest, highest/1e9, c.unit)
	}
	return nil
}

func median(x []float64) float64 {
	sorted := slices.Sorted(slices.Values(x))
	return (sorted[(len(x)-1)/2] + sorted[len(x)/2]) / 2
}
