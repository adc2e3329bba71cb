package engine_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/kv/kvtest"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
)

var (
	modelPath   = flag.String("model", "", "the GGUF `file` for the benchmarks")
	draftPath   = flag.String("draft", "", "the `file` of its drafter")
	temperature = flag.Float64("temperature", 0.8, "that of BenchmarkSpeculation's replies")
)

// BenchmarkSpeculation answers each task in testdata/speculation with and
// without drafts in turn. It reports the best speed of each way, since other
// programs can only slow a round down.
func BenchmarkSpeculation(b *testing.B) {
	if *modelPath == "" {
		b.Skip("needs -args -model FILE")
	}
	models := open(b)
	tasks, err := filepath.Glob("testdata/speculation/*.txt")
	must(b, err)
	for _, task := range tasks {
		b.Run(strings.TrimSuffix(filepath.Base(task), ".txt"), func(b *testing.B) {
			text, err := os.ReadFile(task)
			must(b, err)
			turn, err := models[0].Chat.Prepare(chat.Request{Messages: []chat.Message{{Role: "user", Content: string(text)}}})
			must(b, err)
			r := turn.Request(engine.Request{MaxTokens: 192, Sampling: sample.Defaults()})
			r.Sampling.Seed, r.Sampling.Temperature = 1, float32(*temperature)
			compare(b, [2]*engine.Engine{models[0].Engine, models[1].Engine}, r)
		})
	}
}

// BenchmarkFixedAcceptance times a model with random weights and its drafter as if that share of its guesses were right.
// Both compute everything, but their logits are then overruled.
func BenchmarkFixedAcceptance(b *testing.B) {
	if *modelPath == "" {
		b.Skip("needs -args -model FILE")
	}
	models := open(b)
	for _, percent := range []int{80, 0} {
		b.Run(fmt.Sprint(percent, "%"), func(b *testing.B) {
			var engines [2]*engine.Engine
			for way, m := range models {
				runner, options := overruled{m.Runner, percent}, engine.Options{Logits: m.Graph.Width, Speculate: way == 1}
				if way == 1 {
					options.Drafter = &engine.Drafter{Draft: *m.Graph.Draft, RunPass: runner.RunPass}
				}
				e, err := engine.New(runner, m.Tokenizer, options)
				must(b, err)
				defer e.Close()
				engines[way] = e
			}
			compare(b, engines, engine.Request{Prompt: []int32{300}, MaxTokens: 192, Sampling: sample.Params{RepeatPenalty: 1, TopP: 1}})
		})
	}
}

// overruled makes the model count upwards, and the drafter agree at that percentage of positions.
type overruled struct {
	*plan.Runner
	percent int
}

func (r overruled) Run(b *backend.Batch, in, out [][]float32) error { return r.RunPass(0, b, in, out) }

func (r overruled) RunPass(pass int, b *backend.Batch, in, out [][]float32) error {
	err, span := r.Runner.RunPass(pass, b, in, out), &b.Spans[0]
	for row := 0; row < span.Outputs && pass != model.DraftBody; row++ {
		position := span.End() - span.Outputs + row
		token := 301 + position
		if pass != 0 && int(kvtest.Mix(uint64(position), 1)%100) >= r.percent {
			token = 299
		}
		out[0][row*len(out[0])/span.Outputs+token] = 1000
	}
	return err
}

// compare takes an engine that does not speculate, and one that does.
func compare(b *testing.B, engines [2]*engine.Engine, r engine.Request) {
	var speeds [2]float64
	var results [2]engine.Result
	for b.Loop() {
		for way, e := range engines {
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

// open loads the model without speculation, and with it.
func open(b *testing.B) (models [2]*loader.Model) {
	read := func(path string) []byte {
		mapping, err := mmap.Open(path)
		must(b, err)
		b.Cleanup(func() { must(b, mapping.Close()) })
		return mapping.Data
	}
	weights, config, devices := read(*modelPath), loader.Config{Name: *modelPath, Context: 2048}, &loader.Devices{}
	if *draftPath != "" {
		config.Draft = read(*draftPath)
	}
	b.Cleanup(func() { must(b, devices.Close()) })
	for way := range models {
		config.NoSpeculation = way == 0
		header, err := loader.Read(weights, config)
		must(b, err)
		m, err := header.Load(b.Context(), devices)
		must(b, err)
		b.Cleanup(func() { must(b, m.Close()) })
		must(b, cmp.Or(m.ChatError, m.Graph.DraftError))
		models[way] = m
	}
	return models
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
