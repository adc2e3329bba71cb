//go:build full && linux && amd64

package e2e

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/convert/converttest"
)

// A projector is compiled at the first picture, when the process is already confined.
func TestPicturesOnAGPU(t *testing.T) {
	// Each family's markers take the place of tokens that the small vocabularies can spare.
	for family, markers := range map[string][]string{
		"llava":    nil,
		"idefics3": {"<think>", "<fake_token_around_image>"},
		"qwen35":   {"<think>", "<|vision_start|>", "<|unmarked|>", "<|vision_end|>"},
		"mistral3": {"<think>", "[IMG_BREAK]", "<|unmarked|>", "[IMG_END]"},
		"gemma3":   {"[INST]", "<start_of_image>", "<tool>", "<end_of_image>"},
		"gemma4":   {"<mask>", "<|image>", "<|channel>", "<image|>", `"use_clipped_linears": true`, `"use_clipped_linears": false`},
	} {
		t.Run(family, func(t *testing.T) {
			m, folder := ryzen(t), converttest.NewFolder(t, "../internal/convert/testdata/seeing-"+family, 1)
			// Generated limits would make empty ranges.
			folder["fixture.json"] = regexp.MustCompile(`"[^"]*put_m(in|ax)": \[\], `).ReplaceAll(folder["fixture.json"], nil)
			folder.SetWeights(t, 1)
			for name, file := range folder {
				if strings.HasSuffix(name, ".json") {
					folder[name] = []byte(strings.NewReplacer(markers...).Replace(string(file)))
				}
			}
			m.bundle = harness.Pack(t, folder.Write(t), "--quant", "f16", "--no-ptx", "--", "--chat-template", "chatml", "--image-max-tokens", "4", "-c", "256", "-np", "1")
			gpu, cpu := m.command().Serve(t), m.command("--gpu", "disable").Serve(t)
			before := m.count("alloc ")
			got, want := firstTokens(t, gpu), firstTokens(t, cpu)
			if m.count("alloc ") == before || strings.Contains(gpu.Stderr.String(), "using the CPU") {
				t.Errorf("the projector took no memory on the GPU:\n%s", gpu.Stderr.String())
			}
			worst := 0.0
			for i := range want {
				worst = max(worst, math.Abs(got[i]-want[i]))
			}
			if t.Logf("largest difference from the CPU: %.2g", worst); !(worst < 0.01) {
				t.Fail()
			}
		})
	}
}

// firstTokens returns the log-probabilities of the likeliest tokens after a picture.
func firstTokens(t *testing.T, server *harness.Server) (logprobs [20]float64) {
	body := askAbout(t, dataURL(grayPNG(t, 50)), "?")
	body["max_tokens"], body["logprobs"], body["top_logprobs"] = 1, true, len(logprobs)
	var reply struct {
		Choices [1]struct {
			Logprobs struct {
				Content [1]struct {
					Top []struct{ Logprob float64 } `json:"top_logprobs"`
				}
			}
		}
	}
	server.Call(t, "/v1/chat/completions", body, &reply)
	for i := range logprobs {
		logprobs[i] = reply.Choices[0].Logprobs.Content[0].Top[i].Logprob
	}
	return logprobs
}
