//go:build full

package loader

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/convert"
	"mkbundle/internal/hub"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func convertSmolVLM(t *testing.T, newPlan func(context.Context, convert.Folder, convert.Options) (*convert.Plan, error)) []byte {
	repository := must(must(hub.FromEnvironment()).Open(t.Context(), hub.Reference{Repository: "HuggingFaceTB/SmolVLM-256M-Instruct"}))
	plan := must(newPlan(t.Context(), repository, convert.Options{Type: quant.F16}))
	must(plan.Fetch(t.Context()))
	var file bytes.Buffer
	return must(&file, plan.Write(&file)).Bytes()
}

// shapes is the twin of picture in testdata/smolvlm.py.
func shapes(width, height int) *picture.Picture {
	m, side := picture.NewRGB(width, height, [3]byte{}), min(width, height)
	for i := range width * height {
		x, y := i%width, i/width
		color := []byte{byte(x * 255 / width), byte(y * 255 / height), 200}
		switch dx, dy := x-width/3, y-height/2; {
		case x*10/width == 7 && y*5/height > 0:
			color = []byte{10, 90, 30}
		case dx*dx+dy*dy < side*side/9:
			color = []byte{220, 20, 20}
		}
		copy(m.Pix[3*i:], color)
	}
	return picture.FromRGB(m)
}

func TestSmolVLMMatchesTransformers(t *testing.T) {
	var cases []struct {
		Name, Text string
		Sizes      [][2]int
		Length     int
		Reply      []int32
		// Steps has the log-probabilities of the likeliest tokens before each of Reply.
		Steps []map[int32]float64
	}
	must(0, json.Unmarshal(must(os.ReadFile("testdata/smolvlm.json")), &cases))
	h := must(Read(convertSmolVLM(t, convert.NewPlan), Config{Projector: convertSmolVLM(t, convert.NewProjectorPlan)}))
	devices := new(Devices)
	defer devices.Close()
	m := must(h.Load(t.Context(), devices))
	defer m.Close()

	for _, c := range cases {
		r := engine.Request{MaxTokens: 1, Probabilities: 100, Sampling: sample.Defaults()}
		for i, text := range strings.Split(c.Text, m.Vision.Placeholder()) {
			if i > 0 {
				m.Vision.Append(&r, shapes(c.Sizes[i-1][0], c.Sizes[i-1][1]))
			}
			r.Prompt = append(r.Prompt, m.Tokenizer.Encode(text, tokenizer.Options{ParseSpecial: true})...)
		}
		if len(r.Prompt) != c.Length {
			t.Fatalf("%s: the prompt has %d tokens, want %d", c.Name, len(r.Prompt), c.Length)
		}
		worst := 0.0
		for i, want := range c.Steps {
			r.Progress = func(p engine.Progress) {
				if i > 0 && p.Encoding {
					t.Errorf("%s: a picture was encoded again", c.Name)
				}
			}
			must(m.Engine.Generate(t.Context(), r, func(token engine.Token) error {
				worst = max(worst, distance(token.Top, want))
				return nil
			}))
			r.Prompt = append(slices.Clip(r.Prompt), c.Reply[i])
		}
		t.Logf("%s: %d tokens, %.4f from transformers", c.Name, c.Length, worst)
		if within := worst <= 0.1; !within {
			t.Errorf("%s: that is more than 0.1", c.Name)
		}
	}
}

func distance(got []sample.Candidate, want map[int32]float64) (worst float64) {
	for token, score := range want {
		i := slices.IndexFunc(got, func(c sample.Candidate) bool { return c.Token == token })
		if i < 0 {
			return math.Inf(1)
		}
		worst = max(worst, math.Abs(float64(got[i].Score)-score))
	}
	return worst
}
