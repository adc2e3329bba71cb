package model_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
)

// drafting runs a reply, and returns the drafter's logits at each of its steps. It is told that each guess is certain, so that it goes on.
func drafting(t *testing.T, m *model.Model, r engine.Request) (logits [][]float32, result engine.Result) {
	t.Helper()
	if m.Draft == nil {
		t.Fatalf("there is no drafter: %v", m.DraftError)
	}
	if err := m.Program.Validate(); err != nil {
		t.Fatal(err)
	}
	runner := must(plan.Load(t.Context(), m.Program, newCPU(t), nil, plan.Options{Context: 256, Rows: batchRows, Outputs: 1 + engine.MaxDraft}))
	defer runner.Close()
	watch := func(pass int, b *backend.Batch, in, out [][]float32) error {
		err := runner.RunPass(pass, b, in, out)
		if pass == model.DraftLogits {
			logits = append(logits, slices.Clone(out[0]))
			out[0][slices.Index(out[0], slices.Max(out[0]))] += 100
		}
		return err
	}
	e := must(engine.New(runner, wordless(m.Vocab), engine.Options{Logits: m.Width, Speculate: true, Drafter: &engine.Drafter{Draft: *m.Draft, RunPass: watch}}))
	defer e.Close()
	r.Sampling = sample.Params{RepeatPenalty: 1, TopP: 1}
	result = must(e.Generate(t.Context(), r, nil))
	return logits, result
}

// withoutModel leaves the draft block alone, as a file of its own.
func withoutModel(f *gguf.File) *gguf.File {
	f.Tensors = slices.DeleteFunc(f.Tensors, func(t gguf.Tensor) bool { return !strings.HasPrefix(t.Name, "blk.4.") })
	return f
}

func TestDraftsMatchLlamaCpp(t *testing.T) {
	for _, name := range []string{"qwen35", "qwen35 apart", "qwen35moe", "qwen3next", "glm4moe", "deepseek3", "gemma4"} {
		t.Run(name, func(t *testing.T) {
			g := readGolden("drafts/" + strings.Fields(name)[0])
			file, options := g.file(), model.Options{Drafts: true}
			switch name {
			case "gemma4":
				file, options.DraftFile = readGolden(name).file(), file
			case "qwen35 apart":
				file, options.DraftFile = readGolden("qwen35").file(), withoutModel(file)
			}
			prompt := len(g.Tokens) - 1
			reply := dictation(slices.Concat(g.Tokens[prompt:], make([]int32, 9)))
			logits, _ := drafting(t, must(model.Load(file, options)), engine.Request{Prompt: g.Tokens[:prompt], MaxTokens: len(reply), Constraint: &reply})
			for step, candidates := range g.Drafts {
				total := 0.0
				for _, logit := range slices.Sorted(slices.Values(logits[step]))[len(logits[step])-10:] {
					total += math.Exp(float64(logit))
				}
				for _, c := range candidates {
					got := math.Exp(float64(logits[step][c.Token])) / total
					if within := math.Abs(got-c.Chance) <= 0.004; !within {
						t.Errorf("step %d: token %d has the chance %.4f, want %.3f", step, c.Token, got, c.Chance)
					}
				}
			}
		})
	}
}

// A head needs the last norm of every row, so the rows that want logits are selected after it, and not before.
func TestAHeadChangesNoBitOfTheLogits(t *testing.T) {
	for _, name := range []string{"qwen35", "qwen35moe", "qwen3next", "glm4moe", "deepseek3"} {
		g := readGolden("drafts/" + name)
		var logits [2][]float32
		for way := range logits {
			m := must(model.Load(g.changed(quantizeWithOutliers), model.Options{Drafts: way == 1}))
			runner := must(plan.Load(t.Context(), m.Program, newCPU(t), nil, plan.Options{Context: 256, Rows: batchRows, Outputs: 1}))
			b := &backend.Batch{Tokens: g.Tokens[:3], Spans: []backend.Span{{Rows: 3, Outputs: 1, Pages: []int32{0}}}}
			var out [][]float32
			for _, v := range m.Program.Outputs {
				out = append(out, make([]float32, b.RowsOf(v)*v.Width))
			}
			if err := errors.Join(runner.Run(b, nil, out), runner.Close()); err != nil || len(out) != 1+way {
				t.Fatalf("%s: %d outputs, and %v", name, len(out), err)
			}
			logits[way] = out[0]
		}
		if !slices.Equal(logits[0], logits[1]) {
			t.Errorf("%s: the logits begin %v with the head, and %v without it", name, logits[1][:4], logits[0][:4])
		}
	}
}

// quantizeWithOutliers makes products round their inputs, of which a norm makes a few channels stand out.
func quantizeWithOutliers(f *gguf.File) {
	for i, tensor := range f.Tensors {
		values := make([]float32, tensor.Values())
		quant.Decode(tensor.Type, values, tensor.Data)
		if strings.HasSuffix(tensor.Name, "norm.weight") {
			values[0], values[1], values[2] = 20, -20, 20
		} else if len(tensor.Shape) > 1 && tensor.Shape[0]%quant.Q8_0.BlockValues() == 0 {
			tensor.Type = quant.Q8_0
		}
		f.Tensors[i] = filled(tensor, values)
	}
}

// A model that drafts for itself is always right, and its window must not need pages of its own.
func TestASmallModelDrafts(t *testing.T) {
	for _, name := range []string{"llama", "gemma3", "gemma4", "deepseek3"} {
		g := readGolden(name)
		_, result := drafting(t, must(model.Load(g.file(), model.Options{Drafts: true, DraftFile: g.file()})), engine.Request{Prompt: g.Tokens, MaxTokens: 6})
		if got := result.Timings; got.Drafted == 0 || got.Accepted != got.Drafted {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestABadDrafterLeavesTheModelAsItWas(t *testing.T) {
	for _, c := range []struct {
		model, draft *gguf.File
		cause        string
	}{
		{readGolden("llama").file(), readGolden("qwen35").file(), "recurrent"},
		{readGolden("llama").file(), readGolden("bert").file(), "encoder"},
		{readGolden("llama").file(), readGolden("gpt2").file(), "learned"},
		{readGolden("llama").file(), readGolden("drafts/gemma4").file(), "another model"},
		{readGolden("llama").file(), &gguf.File{}, "not supported"},
		{readGolden("drafts/qwen35").changed(removeTensor("blk.4.attn_q.weight")), nil, "blk.4.attn_q.weight is missing"},
	} {
		m := must(model.Load(c.model, model.Options{Drafts: true, DraftFile: c.draft}))
		plain := must(model.Load(c.model, model.Options{}))
		if m.Draft != nil || m.DraftError == nil || !strings.Contains(m.DraftError.Error(), c.cause) || len(m.Program.Ops) != len(plain.Program.Ops) {
			t.Errorf("got %+v and %v, want an error with %q", m.Draft, m.DraftError, c.cause)
		}
	}
}
