package engine

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/sample"
)

func near(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Abs(float64(x-y)) <= 1e-5*(1+math.Abs(float64(y))) })
}

func (f *fakeRunner) expectEmbedding(tokens []int32, o Options) []float32 {
	var rows [][]float32
	mean := make([]float32, fakeLogits)
	for i := range tokens {
		rows = append(rows, f.expectLogits(tokens[:i+1]))
		for j, x := range rows[i] {
			mean[j] += x / float32(len(tokens))
		}
	}
	scored := rows[len(rows)-1]
	if o.Bidirectional {
		scored = rows[0]
	}
	return map[model.Pooling][]float32{
		model.NoPooling: slices.Concat(rows...), model.MeanPooling: mean,
		model.FirstPooling: rows[0], model.LastPooling: rows[len(rows)-1], model.RankPooling: scored[:1],
	}[o.Pooling]
}

func TestPoolings(t *testing.T) {
	var texts []Text
	for i := range 20 {
		texts = append(texts, Text{Tokens: prompt(i%3, 1+i*21%64)})
	}
	for pooling := range model.RankPooling + 1 {
		for _, bidirectional := range []bool{false, true} {
			f := &fakeRunner{limits: backend.Limits{Outputs: 64}}
			o := Options{Embeds: true, Pooling: pooling, Bidirectional: bidirectional}
			got, err := f.start(t, o).Embed(t.Context(), texts)
			if err != nil {
				t.Fatal(err)
			}
			for i, text := range texts {
				if !near(got[i], f.expectEmbedding(text.Tokens, o)) {
					t.Errorf("%+v: text %d is wrong", o, i)
				}
			}
			batches := f.take()
			if spans := len(slices.Concat(batches...)); bidirectional && (spans != len(texts) || len(batches) == spans) {
				t.Errorf("the texts did not run whole and together: %q", shapes(batches))
			}
		}
	}
}

func TestEmbedRefuses(t *testing.T) {
	f := &fakeRunner{limits: backend.Limits{Outputs: 64}, adjust: func(position int, row []float32) {
		if position == 9 {
			row[0] = float32(math.NaN())
		}
	}}
	e := f.start(t, Options{Embeds: true, Pooling: model.MeanPooling, Bidirectional: true})
	if _, err := e.Embed(t.Context(), []Text{{Tokens: prompt(0, 65)}}); !errors.As(err, new(*ContextError)) || strings.Contains(err.Error(), "raise") {
		t.Errorf("a text beyond one batch: got %v", err)
	}
	if _, err := e.Embed(t.Context(), []Text{{Tokens: prompt(0, 20)}}); !errors.Is(err, sample.ErrNotFinite) {
		t.Errorf("NaN: got %v", err)
	}
	if _, err := e.Generate(t.Context(), greedy(prompt(0, 5), 1), nil); !errors.As(err, new(*RequestError)) {
		t.Errorf("generating: got %v", err)
	}
	if _, err := (&fakeRunner{}).start(t, Options{}).Embed(t.Context(), nil); !errors.As(err, new(*RequestError)) {
		t.Errorf("a model that generates: got %v", err)
	}
}

func TestMoreTextsThanTheQueueHolds(t *testing.T) {
	f := &fakeRunner{}
	texts := slices.Repeat([]Text{{Tokens: prompt(0, 3), SecondText: 2}}, 2*MaxWaiting)
	got, err := f.start(t, Options{Embeds: true, Pooling: model.RankPooling, Bidirectional: true}).Embed(t.Context(), texts)
	if err != nil || len(got[len(texts)-1]) != 1 || !slices.Equal(f.take()[0][0].Positions, []op.Position{{}, {Base: 1}, {Base: 2, Row: 1}}) {
		t.Errorf("got %d results, %v", len(got), err)
	}
}

func TestNormalize(t *testing.T) {
	for p, want := range map[int][]float32{-1: {3, -4}, 0: {24570, -32760}, 1: {3. / 7, -4. / 7}, 2: {0.6, -0.8}, 1000: {0.75, -1}} {
		got, zeros := []float32{3, -4}, []float32{0, 0}
		Normalize(got, p)
		Normalize(zeros, p)
		if !near(got, want) || !near(zeros, []float32{0, 0}) {
			t.Errorf("norm %d: got %v and %v, want %v and zeros", p, got, zeros, want)
		}
	}
}
