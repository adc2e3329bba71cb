package model_test

import (
	"math"
	"slices"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
)

// tolerance bounds the error of every number. The references agree with each other within 0.011.
const tolerance = 0.03

// batchRows cuts the goldens' 100 tokens in the middle of pages and windows.
const batchRows = 37

func TestAnswersMatchTransformersAndLlamaCpp(t *testing.T) {
	device := newCPU(t)
	eachGolden(t, func(t *testing.T, g *golden) {
		m := g.load(t, g.file())
		g.check(t, "on ref", g.answer(t, m, ref.New(), cached))
		g.check(t, "from the prefix cache", g.answer(t, m, device, cached))
		g.check(t, "cold", g.answer(t, m, device, cold))
		g.check(t, "token by token", g.answer(t, m, device, generated))
	})
}

// A decoder's embedding is the row that the output matrix would turn into the golden's logits.
func TestDecodersEmbedWithTheirLastHiddenRows(t *testing.T) {
	g := readGolden("qwen35")
	m := must(model.Load(g.file(), model.Options{Embedding: true}))
	output := take(g.file(), "output.weight")
	weights := make([]float32, output.Values())
	quant.Decode(output.Type, weights, output.Data)

	rows := g.answer(t, m, newCPU(t), unpooled)
	for r, hidden := range rows {
		logits, total := make([]float32, m.Vocab), 0.0
		for i, w := range weights {
			logits[i/m.Width] += w * hidden[i%m.Width]
		}
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		for token := range logits {
			logits[token] -= float32(math.Log(total))
		}
		rows[r] = logits
	}
	g.check(t, "through the output matrix", rows)
}

func newCPU(t *testing.T) backend.Device {
	device := must(cpu.New(cpu.Options{Threads: 1}))
	t.Cleanup(func() { device.Close() })
	return device
}

func (g *golden) check(t *testing.T, how string, got [][]float32) {
	t.Helper()
	for source := range g.Results {
		distance := g.distance(got, source)
		t.Logf("%s: %.4f from %s", how, distance, source)
		if within := distance <= tolerance; !within {
			t.Errorf("%s: off by more than %g", how, tolerance)
		}
	}
}

// distance returns the largest difference from a reference, or NaN.
func (g *golden) distance(got [][]float32, source string) float64 {
	distance := 0.0
	for i, row := range g.Results[source] {
		for j, want := range row {
			distance = max(distance, math.Abs(float64(got[i][j])-want))
		}
	}
	return distance
}

// A way is one path by which an engine reaches the golden's positions.
type way func(*testing.T, *golden, *engine.Engine) [][]float32

// answer returns the model's row at each of the golden's positions.
func (g *golden) answer(t *testing.T, m *model.Model, device backend.Device, reach way) [][]float32 {
	t.Helper()
	shape := plan.Options{Context: g.Context, Rows: batchRows}
	options := engine.Options{Logits: m.Width, Embeds: m.Pooling != model.NoPooling, Bidirectional: m.Bidirectional}
	if options.Embeds {
		shape.Rows, shape.Outputs, reach = g.Context, g.Context, unpooled
	}
	runner := must(plan.Load(t.Context(), m.Program, device, nil, shape))
	defer runner.Close()
	e := must(engine.New(runner, wordless(m.Vocab), options))
	defer e.Close()
	return reach(t, g, e)
}

func cold(t *testing.T, g *golden, e *engine.Engine) (rows [][]float32) {
	for _, p := range g.Positions {
		got, _ := logProbabilities(t, e, engine.Request{Prompt: g.Tokens[:p+1], MaxTokens: 1, NoCache: true})
		rows = append(rows, got[0])
	}
	return rows
}

// cached asks for each position as the next turn of a conversation would.
func cached(t *testing.T, g *golden, e *engine.Engine) (rows [][]float32) {
	for i, p := range g.Positions {
		got, timings := logProbabilities(t, e, engine.Request{Prompt: g.Tokens[:p+1], MaxTokens: 1})
		if rows = append(rows, got[0]); p > backend.PageTokens+batchRows && timings.Cached < g.Positions[i-1]-backend.PageTokens {
			t.Errorf("position %d reused only %d tokens", p, timings.Cached)
		}
	}
	return rows
}

func generated(t *testing.T, g *golden, e *engine.Engine) (rows [][]float32) {
	text := dictation(append(slices.Clone(g.Tokens[1:]), 0))
	all, _ := logProbabilities(t, e, engine.Request{Prompt: g.Tokens[:1], MaxTokens: len(text), Constraint: &text})
	for _, p := range g.Positions {
		rows = append(rows, all[p])
	}
	return rows
}

func unpooled(t *testing.T, g *golden, e *engine.Engine) (rows [][]float32) {
	all := must(e.Embed(t.Context(), []engine.Text{{Tokens: g.Tokens, SecondText: g.SecondText}}))[0]
	for _, p := range g.Positions {
		rows = append(rows, all[p*e.Width():(p+1)*e.Width()])
	}
	return rows
}

// logProbabilities returns a row for each token of the reply.
func logProbabilities(t *testing.T, e *engine.Engine, r engine.Request) (rows [][]float32, timings engine.Timings) {
	r.Sampling, r.Probabilities = sample.Params{RepeatPenalty: 1, TopP: 1}, e.Width()
	result := must(e.Generate(t.Context(), r, func(token engine.Token) error {
		row := slices.Repeat([]float32{float32(math.NaN())}, e.Width())
		for _, c := range token.Top {
			row[c.Token] = c.Score
		}
		rows = append(rows, row)
		return nil
	}))
	return rows, result.Timings
}

// wordless is a vocabulary of that many tokens without text.
type wordless int

func (v wordless) Size() int                  { return int(v) }
func (wordless) Piece(int32) string           { return "" }
func (wordless) Spelling(int32) string        { return "" }
func (wordless) IsEndOfGeneration(int32) bool { return false }

// A dictation is a constraint that allows only its own tokens, in order.
type dictation []int32

func (d *dictation) Allows(token int32) bool { return token == (*d)[0] }

func (d *dictation) Mask(logits []float32) {
	for token := range logits {
		if !d.Allows(int32(token)) {
			logits[token] = float32(math.Inf(-1))
		}
	}
}

func (d *dictation) Accept(int32) error {
	*d = (*d)[1:]
	return nil
}
