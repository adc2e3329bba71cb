//go:build full

package clients

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/ollama/ollama/api"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
)

// ollama starts a server without a key, which this client cannot send.
func ollama(t *testing.T, model string, args ...string) *api.Client {
	t.Parallel()
	address, err := url.Parse(harness.Serve(t, harness.Pack(t, model), args...).URL)
	must(t, err)
	return api.NewClient(address, http.DefaultClient)
}

// ollamaChatBothWays returns a whole answer, having checked that a stream adds up to it.
func ollamaChatBothWays(t *testing.T, client *api.Client, request api.ChatRequest) (whole api.ChatResponse) {
	t.Helper()
	var sum api.Message
	var last api.ChatResponse
	must(t, client.Chat(t.Context(), &request, func(r api.ChatResponse) error {
		sum.Content, sum.ToolCalls, last = sum.Content+r.Message.Content, append(sum.ToolCalls, r.Message.ToolCalls...), r
		return nil
	}))
	request.Stream = new(false)
	must(t, client.Chat(t.Context(), &request, func(r api.ChatResponse) error { whole = r; return nil }))
	if sum.Content != whole.Message.Content || len(sum.ToolCalls) != len(whole.Message.ToolCalls) || !last.Done ||
		last.DoneReason != whole.DoneReason || last.EvalCount != whole.EvalCount || whole.PromptEvalCount == 0 || whole.EvalDuration <= 0 {
		t.Fatalf("the stream has %+v and ends in %+v, and the whole answer is %+v", sum, last, whole)
	}
	return whole
}

func TestOllama(t *testing.T) {
	client := ollama(t, harness.Model(t, testmodel.Options{Width: 64, Heads: 2}), "--temp", "0", "-c", "1024", "--alias", "tiny")
	base := api.ChatRequest{Model: "tiny", Messages: []api.Message{{Role: "user", Content: "Where to?"}}, Options: map[string]any{"num_predict": 8, "num_ctx": 8192}}

	t.Run("discovery", func(t *testing.T) {
		must(t, client.Heartbeat(t.Context()))
		version, err := client.Version(t.Context())
		must(t, err)
		list, err := client.List(t.Context())
		must(t, err)
		running, err := client.ListRunning(t.Context())
		must(t, err)
		show, err := client.Show(t.Context(), &api.ShowRequest{Model: "tiny"})
		must(t, err)
		must(t, client.Pull(t.Context(), &api.PullRequest{Model: "tiny"}, func(api.ProgressResponse) error { return nil }))
		if version == "" || len(list.Models) != 1 || list.Models[0].Model != "tiny" || list.Models[0].Details.Family != "llama" ||
			len(running.Models) != 1 || running.Models[0].ContextLength != 1024 ||
			show.ModelInfo["llama.context_length"] != 1024.0 || !slices.Contains(show.Capabilities, "tools") {
			t.Errorf("got %s, %+v, %+v and %+v", version, list, running, show)
		}
	})

	t.Run("text and a schema", func(t *testing.T) {
		if answer := ollamaChatBothWays(t, client, base); answer.DoneReason != "length" || answer.EvalCount != 8 || answer.Message.Content == "" {
			t.Errorf("got %+v", answer)
		}
		request := base
		request.Options, request.Format = nil, encoded(t, schema)
		wantCity(t, ollamaChatBothWays(t, client, request).Message.Content)
	})

	t.Run("generate", func(t *testing.T) {
		var last api.GenerateResponse
		request := api.GenerateRequest{Model: "tiny", Prompt: "Once", Options: base.Options}
		keep := func(r api.GenerateResponse) error { last = r; return nil }
		must(t, client.Generate(t.Context(), &request, keep))
		request.Context = last.Context
		must(t, client.Generate(t.Context(), &request, keep))
		if len(request.Context) == 0 || last.PromptEvalCount <= len(request.Context) || *last.PromptEvalCachedCount < len(request.Context)-1 {
			t.Errorf("after a context of %d tokens, got %+v", len(request.Context), last.Metrics)
		}
	})

	t.Run("a long conversation", func(t *testing.T) {
		request := base
		request.Messages = append([]api.Message{{Role: "user", Content: tooLong}, {Role: "assistant", Content: "Yes."}}, base.Messages...)
		ollamaChatBothWays(t, client, request)
		request.Truncate = new(false)
		err := client.Chat(t.Context(), &request, func(api.ChatResponse) error { return nil })
		if e, ok := errors.AsType[api.StatusError](err); !ok || e.StatusCode != http.StatusBadRequest || !strings.HasPrefix(e.ErrorMessage, "request (") {
			t.Errorf("got %v", err)
		}
	})
}

// Ollama has no tool_choice, which a model with random weights would need.
func TestOllamaTools(t *testing.T) {
	const template = "{% for m in messages %}{{ m.content }}{% endfor %}{{ '<thank>' if 'Booked.' in messages[-1].content else '<call>' }}"
	client := ollama(t, harness.ScriptedModel(t, template, map[string]string{
		"<call>": `<tool_call>{"name": "travel", "arguments": {"city": "東京"}}</tool_call>`, "<thank>": "Thanks.",
	}), "-c", "1024")
	request := api.ChatRequest{Model: "any", Messages: []api.Message{{Role: "user", Content: "Where to?"}}}
	tool := map[string]any{"type": "function", "function": map[string]any{"name": "travel", "parameters": schema}}
	must(t, json.Unmarshal(encoded(t, []any{tool}), &request.Tools))
	answer := ollamaChatBothWays(t, client, request)
	if len(answer.Message.ToolCalls) != 1 || answer.DoneReason != "stop" {
		t.Fatalf("got %+v", answer)
	}
	wantCity(t, answer.Message.ToolCalls[0].Function.Arguments.String())
	request.Messages = append(request.Messages, answer.Message, api.Message{Role: "tool", Content: "Booked."})
	if answer = ollamaChatBothWays(t, client, request); answer.Message.Content != "Thanks." {
		t.Errorf("got %+v", answer)
	}
}

func TestOllamaEmbeddings(t *testing.T) {
	client := ollama(t, harness.Model(t, testmodel.Options{Architecture: "bert", Width: 64, Heads: 2, Context: 64}))
	request := api.EmbedRequest{Model: "any", Input: []string{"a cat", strings.Repeat("a ", 100)}}
	batch, err := client.Embed(t.Context(), &request)
	must(t, err)
	one, err := client.Embeddings(t.Context(), &api.EmbeddingRequest{Model: "any", Prompt: "a cat"})
	must(t, err)
	if len(batch.Embeddings) != 2 || len(batch.Embeddings[0]) != 64 || len(one.Embedding) != 64 {
		t.Fatalf("got %+v and %+v", batch, one)
	}
	var squares float64
	for _, x := range one.Embedding {
		squares += x * x
	}
	for i, x := range one.Embedding {
		if difference := math.Abs(x/math.Sqrt(squares) - float64(batch.Embeddings[0][i])); !(difference < 1e-6) || squares < 2 {
			t.Fatalf("%v is not %v before it is normalized", one.Embedding, batch.Embeddings[0])
		}
	}
	request.Truncate = new(false)
	if _, err := client.Embed(t.Context(), &request); err == nil || !strings.Contains(err.Error(), "'input[1]'") {
		t.Errorf("got %v", err)
	}
}

func encoded(t *testing.T, value any) json.RawMessage {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return data
}
