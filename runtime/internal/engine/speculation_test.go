package engine_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/host"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

var modelPath = flag.String("model", "", "the GGUF `file` for BenchmarkSpeculation")

// BenchmarkSpeculation answers each task in testdata/speculation with and
// without drafts in turn. It reports the best speed of each way, since other
// programs can only slow a round down.
func BenchmarkSpeculation(b *testing.B) {
	if *modelPath == "" {
		b.Skip("needs -args -model FILE")
	}
	e, formatter := open(b, *modelPath)
	tasks, err := filepath.Glob("testdata/speculation/*.txt")
	must(b, err)
	for _, task := range tasks {
		b.Run(strings.TrimSuffix(filepath.Base(task), ".txt"), func(b *testing.B) {
			text, err := os.ReadFile(task)
			must(b, err)
			turn, err := formatter.Prepare(chat.Request{Messages: []chat.Message{{Role: "user", Content: string(text)}}})
			must(b, err)
			r := turn.Request(engine.Request{MaxTokens: 192, Sampling: sample.Defaults()})
			r.Sampling.Seed = 1
			compare(b, e, r)
		})
	}
}

func compare(b *testing.B, e *engine.Engine, r engine.Request) {
	var speeds [2]float64
	var results [2]engine.Result
	for b.Loop() {
		for way := range results {
			r.NoDraft = way == 0
			result, err := e.Generate(b.Context(), r, nil)
			must(b, err)
			results[way] = result
			speeds[way] = max(speeds[way], float64(len(result.Tokens)-1)/result.Timings.GenerateTime.Seconds())
		}
		if !slices.Equal(results[0].Tokens, results[1].Tokens) {
			b.Fatalf("drafts changed the reply from %q to %q", results[0].Text, results[1].Text)
		}
	}
	for unit, value := range map[string]float64{
		"ns/op": 0, "plain-tok/s": speeds[0], "speedup": speeds[1] / speeds[0], "tokens": float64(len(results[1].Tokens)),
		"drafted": float64(results[1].Timings.Drafted), "accepted": float64(results[1].Timings.Accepted),
	} {
		b.ReportMetric(value, unit)
	}
}

func open(b *testing.B, path string) (*engine.Engine, *chat.Formatter) {
	mapping, err := mmap.Open(path)
	must(b, err)
	b.Cleanup(func() { must(b, mapping.Close()) })
	file, err := gguf.Parse(mapping.Data)
	must(b, err)
	m, err := model.Load(file, model.Options{})
	must(b, err)
	vocabulary, err := tokenizer.Load(file.Metadata)
	must(b, err)
	formatter, err := chat.New(file.Metadata, vocabulary, chat.Options{})
	must(b, err)

	device, err := cpu.New(cpu.Options{Threads: host.Cores()})
	must(b, err)
	b.Cleanup(func() { must(b, device.Close()) })
	runner, err := plan.Load(b.Context(), m.Program, device, nil, plan.Options{Context: 2048, Outputs: 1 + engine.MaxDraft})
	must(b, err)
	b.Cleanup(func() { must(b, runner.Close()) })
	e, err := engine.New(runner, vocabulary, engine.Options{Logits: m.Width, Speculate: true})
	must(b, err)
	b.Cleanup(e.Close)
	return e, formatter
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
