package engine_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/sample"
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
	header, err := loader.Read(mapping.Data, loader.Config{Name: path, Context: 2048})
	must(b, err)
	devices := &loader.Devices{}
	b.Cleanup(func() { must(b, devices.Close()) })
	m, err := header.Load(b.Context(), devices)
	must(b, err)
	b.Cleanup(func() { must(b, m.Close()) })
	must(b, m.ChatError)
	return m.Engine, m.Chat
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
