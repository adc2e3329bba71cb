package llm_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	"mkbundle/bundler"
	"mkbundle/internal/gguf"
	"mkbundle/internal/stamp"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/llm"
)

// models is team.bin, in the folder that the tests run in. Each of its models is there as NAME.gguf too.
var models *llm.Models

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "llm-")
	check(err)
	defer os.RemoveAll(folder)
	check(os.Chdir(folder))
	prompts := gguf.Metadata{"tokenizer.prompts.query": "a question ", "tokenizer.prompts.document": "a text "}
	var sources []bundler.Source
	for _, model := range []struct {
		name string
		testmodel.Options
		args []string
	}{
		{"vectors", testmodel.Options{Architecture: "bert", Width: 64, Heads: 2, Context: 64, Metadata: prompts}, nil},
		{"talk", testmodel.Options{Layers: 1, Width: 64}, []string{"--system-prompt", "Be brief.", "-n", "200"}},
		{"rank", testmodel.Options{Architecture: "bert", Width: 64, Heads: 2, Context: 64, Rerank: true, Seed: 1}, nil},
	} {
		data := testmodel.Bytes(model.Options)
		check(os.WriteFile(model.name+".gguf", data, 0o644))
		label := bundler.Label{Name: model.name, Role: bundler.RoleModel, Args: model.args}
		sources = append(sources, bundler.Source{Label: label, Content: bytes.NewReader(data), Size: int64(len(data))})
	}
	runtimes := []bundler.Runtime{{Target: "linux/amd64", Version: "v1", Executable: stamp.Blank()}}
	check(bundler.Create(context.Background(), "team.bin", bundler.Contents{Runtimes: runtimes, Weights: sources}))
	models, err = llm.Open(context.Background(), "team.bin", llm.Options{Threads: 2})
	check(err)
	defer models.Close()
	m.Run()
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func open(t *testing.T, path string) *llm.Models {
	t.Helper()
	m, err := llm.Open(t.Context(), path, llm.Options{Threads: 1})
	check(err)
	t.Cleanup(func() { check(m.Close()) })
	return m
}

func collect(reply iter.Seq2[llm.Chunk, error]) (text string, err error) {
	for chunk, failure := range reply {
		text, err = text+chunk.Text, failure
	}
	return text, err
}

func post(m *llm.Models, path, body string, answer any) int {
	recorder := httptest.NewRecorder()
	m.Handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	_ = json.Unmarshal(recorder.Body.Bytes(), answer) // the caller checks what it holds
	return recorder.Code
}

var hello = []llm.Message{{Role: "user", Content: "Hello"}}

func TestChatAgreesWithTheModelAloneAndWithTheHandler(t *testing.T) {
	settings := llm.Settings{MaxTokens: 12, Seed: new(7)}
	got, err := collect(models.Chat(t.Context(), hello, settings))
	check(err)
	alone := open(t, "talk.gguf")
	with, _ := collect(alone.Chat(t.Context(), append([]llm.Message{{Role: "system", Content: "Be brief."}}, hello...), settings))
	without, _ := collect(alone.Chat(t.Context(), hello, settings))
	var served struct {
		Choices []struct{ Message struct{ Content string } }
	}
	post(models, "/v1/chat/completions", `{"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 12, "seed": 7}`, &served)
	if got == "" || got != with || got == without || len(served.Choices) != 1 || served.Choices[0].Message.Content != got {
		t.Errorf("got %q; alone %q, without the system prompt %q, served %+v", got, with, without, served)
	}
}

func TestVectorsScoresAndCountsAgreeWithTheHandler(t *testing.T) {
	vectors, err := models.Embed(t.Context(), []string{"a cat"}, llm.EmbedSettings{})
	check(err)
	scores, err := models.Rerank(t.Context(), "", "what purrs?", "a cat")
	check(err)
	count, err := models.CountTokens(t.Context(), "vectors", "a cat")
	check(err)
	var embedded struct {
		Data  []struct{ Embedding []float32 }
		Usage struct {
			Tokens int `json:"prompt_tokens"`
		}
	}
	var ranked []struct{ Score float32 }
	post(open(t, "vectors.gguf"), "/v1/embeddings", `{"input": "a cat"}`, &embedded)
	post(open(t, "rank.gguf"), "/rerank", `{"query": "what purrs?", "texts": ["a cat"]}`, &ranked)
	if !reflect.DeepEqual(vectors[0], embedded.Data[0].Embedding) || scores[0] != ranked[0].Score || count != embedded.Usage.Tokens {
		t.Errorf("got %v, %v and %d; served %+v and %+v", vectors, scores, count, embedded, ranked)
	}
	if none, err := models.Embed(t.Context(), nil, llm.EmbedSettings{}); len(none) != 0 || err != nil {
		t.Errorf("no texts gave %v, %v", none, err)
	}
}

func TestANamedPromptGoesBeforeEachText(t *testing.T) {
	named, err := models.Embed(t.Context(), []string{"a cat", "a dog"}, llm.EmbedSettings{Prompt: "query"})
	check(err)
	plain, err := models.Embed(t.Context(), []string{"a question a cat", "a question a dog", "a cat"}, llm.EmbedSettings{})
	check(err)
	if !reflect.DeepEqual(named, plain[:2]) || reflect.DeepEqual(named[0], plain[2]) {
		t.Errorf("got %v, want the first two of %v", named, plain)
	}
}

func TestReasoningGoesBackAsHistory(t *testing.T) {
	template := `{% for m in messages %}{{ raise_exception('saw ' + m.reasoning_content) if m.reasoning_content == 'Hm.' }}{{ m.content }}{% endfor %}`
	model := testmodel.Options{Layers: 1, Width: 64, Metadata: gguf.Metadata{"tokenizer.chat_template": template}}
	check(os.WriteFile("reasoner.gguf", testmodel.Bytes(model), 0o644))
	history := []llm.Message{hello[0], {Role: "assistant", Content: "Hi", Reasoning: "Hm."}, hello[0]}
	if _, err := collect(open(t, "reasoner.gguf").Chat(t.Context(), history, llm.Settings{MaxTokens: 1})); err == nil || !strings.Contains(err.Error(), "saw Hm.") {
		t.Errorf("got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	ctx, x := t.Context(), []string{"x"}
	failure := func(_ any, err error) error { return err }
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	check(os.WriteFile("notes.txt", []byte("no model"), 0o644))
	for want, err := range map[string]error{
		"neither a GGUF file nor a bundle":         failure(llm.Open(ctx, "notes.txt", llm.Options{})),
		"choose another with Context":              failure(llm.Open(ctx, "talk.gguf", llm.Options{Context: -1})),
		"cannot run -1 threads":                    failure(llm.Open(ctx, "talk.gguf", llm.Options{Threads: -1})),
		"talk cannot make embeddings":              failure(models.Embed(ctx, x, llm.EmbedSettings{Model: "talk"})),
		"is a model for completion, not embedding": failure(open(t, "talk.gguf").Embed(ctx, x, llm.EmbedSettings{})),
		`it has ["document" "query"]`:              failure(models.Embed(ctx, x, llm.EmbedSettings{Prompt: "title"})),
		"exceeds the context size of 64":           failure(models.Embed(ctx, []string{strings.Repeat("a cat ", 100)}, llm.EmbedSettings{})),
		"choose one of vectors, talk, rank":        failure(models.CountTokens(ctx, "other", "x")),
		"shorten it or raise Context":              failure(collect(models.Complete(ctx, strings.Repeat("a cat ", 3000), llm.Settings{}))),
		"only Chat can call tools":                 failure(collect(models.Complete(ctx, "x", llm.Settings{Tools: []llm.Tool{{Name: "f"}}}))),
		"the conversation is empty":                failure(collect(models.Chat(ctx, nil, llm.Settings{}))),
		"the parameters of a tool":                 failure(collect(models.Chat(ctx, hello, llm.Settings{Tools: []llm.Tool{{Parameters: []byte("{")}}}))),
		"context canceled":                         failure(collect(models.Chat(cancelled, hello, llm.Settings{}))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := llm.Open(ctx, "absent.gguf", llm.Options{}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestCloseWaitsForAReplyAndRefusesLaterCalls(t *testing.T) {
	m, closed := open(t, "talk.gguf"), make(chan error, 1)
	var kept []string
	for chunk := range m.Complete(t.Context(), "Once", llm.Settings{Temperature: new(0.0)}) {
		if kept = append(kept, chunk.Text); len(kept) == 1 {
			go func() { closed <- m.Close() }()
		}
	}
	check(<-closed)
	_, err := m.CountTokens(t.Context(), "", strings.Join(kept, "")) // The texts outlast the mapping.
	if status := post(m, "/api/show", `{}`, nil); err == nil || status != http.StatusServiceUnavailable {
		t.Errorf("after Close: got %v and status %d", err, status)
	}
}

func TestImagesThatCannotBeShownAreRefused(t *testing.T) {
	for want, file := range map[string][]byte{"not an image": []byte("text"), "reads only text": picture.FromRGB(picture.NewRGB(1, 1, [3]byte{})).File()} {
		var last error
		for _, err := range models.Chat(t.Context(), []llm.Message{{Role: "user", Images: [][]byte{file}}}, llm.Settings{}) {
			last = err
		}
		if last == nil || !strings.Contains(last.Error(), want) {
			t.Errorf("got %v, want %q", last, want)
		}
	}
}
