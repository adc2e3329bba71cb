package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

type completion struct {
	Content, Model string
	Stop           bool
	Predicted      int `json:"tokens_predicted"`
	Timings        struct {
		Cached int `json:"cache_n"`
		Prompt int `json:"prompt_n"`
	}
	Probabilities []struct {
		ID  int32
		Top []struct {
			ID      int32
			Logprob float64
		} `json:"top_logprobs"`
	} `json:"completion_probabilities"`
}

type chatCompletion struct {
	Choices []struct {
		Message, Delta struct{ Content string }
		FinishReason   string `json:"finish_reason"`
	}
}

func tokenize(t *testing.T, server *harness.Server, text string) []int32 {
	t.Helper()
	var reply struct{ Tokens []int32 }
	server.Call(t, "/tokenize", harness.JSON{"content": text}, &reply)
	return reply.Tokens
}

// events returns the data of each server-sent event in a body.
func events(body string) (data []string) {
	for line := range strings.Lines(body) {
		if text, ok := strings.CutPrefix(line, "data: "); ok {
			data = append(data, strings.TrimSpace(text))
		}
	}
	return data
}

func TestServerRoutes(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Bundle(t, tiny), with(greedy, "-n", "12", "-c", "256", "-np", "2", "-a", "tiny")...)
	const prompt = "It was a dark and stormy night, 夜."

	t.Run("health and models", func(t *testing.T) {
		var health struct{ Status string }
		var models struct{ Data []struct{ ID string } }
		server.Call(t, "/health", nil, &health)
		server.Call(t, "/v1/models", nil, &models)
		if health.Status != "ok" || len(models.Data) != 1 || models.Data[0].ID != "tiny" {
			t.Errorf("got %+v and %+v", health, models)
		}
	})

	t.Run("tokens", func(t *testing.T) {
		var text struct{ Content string }
		server.Call(t, "/detokenize", harness.JSON{"tokens": tokenize(t, server, prompt)}, &text)
		if text.Content != prompt {
			t.Errorf("got %q", text.Content)
		}
	})

	t.Run("completion", func(t *testing.T) {
		tokens := tokenize(t, server, prompt)
		var first, cached, uncached completion
		server.Call(t, "/completion", harness.JSON{"prompt": prompt, "n_probs": 3}, &first)
		server.Call(t, "/completion", harness.JSON{"prompt": tokens}, &cached)
		server.Call(t, "/completion", harness.JSON{"prompt": tokens, "cache_prompt": false}, &uncached)
		if first.Content != cached.Content || first.Content != uncached.Content || len(first.Probabilities) != 12 {
			t.Fatalf("got %+v, %+v and %+v", first, cached, uncached)
		}
		if cached.Timings.Cached != len(tokens)-1 || uncached.Timings.Prompt != len(tokens) {
			t.Errorf("for %d tokens, the timings are %+v and %+v", len(tokens), cached.Timings, uncached.Timings)
		}
		if p := first.Probabilities[0]; len(p.Top) != 3 || p.Top[0].ID != p.ID {
			t.Errorf("the first probabilities are %+v", p)
		}

		_, body := server.Fetch(t, "/completion", harness.JSON{"prompt": prompt, "stream": true})
		var streamed string
		var event completion
		for _, data := range events(body) {
			harness.Decode(t, data, &event)
			streamed += event.Content
		}
		if streamed != first.Content || !event.Stop {
			t.Errorf("want %q in the stream:\n%s", first.Content, body)
		}
	})

	t.Run("chat", func(t *testing.T) {
		request := harness.JSON{"messages": []harness.JSON{{"role": "user", "content": prompt}}}
		var whole chatCompletion
		server.Call(t, "/v1/chat/completions", request, &whole)
		request["stream"] = true
		_, body := server.Fetch(t, "/v1/chat/completions", request)
		chunks := events(body)
		if slices.Index(chunks, "[DONE]") != len(chunks)-1 || len(chunks) < 2 {
			t.Fatalf("the stream is:\n%s", body)
		}
		var streamed string
		for _, data := range chunks[:len(chunks)-1] {
			var chunk chatCompletion
			harness.Decode(t, data, &chunk)
			streamed += chunk.Choices[0].Delta.Content
		}
		if c := whole.Choices[0]; streamed != c.Message.Content || streamed == "" || c.FinishReason != "length" {
			t.Errorf("streamed %q, and got %+v whole", streamed, c)
		}
	})

	t.Run("a prompt beyond the context", func(t *testing.T) {
		status, body := server.Fetch(t, "/completion", harness.JSON{"prompt": strings.Repeat(prompt, 50)})
		if status != http.StatusBadRequest || !strings.Contains(body, "exceed_context_size_error") {
			t.Errorf("got %d: %s", status, body)
		}
	})
}
