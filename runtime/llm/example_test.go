package llm_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"mkbundle/runtime/llm"
)

// The examples run on team.bin, a bundle of three tiny models with random weights that TestMain writes.

func Example() {
	ctx := context.Background()
	models, err := llm.Open(ctx, "team.bin", llm.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer models.Close()

	question := []llm.Message{{Role: "user", Content: "Is the sky blue?"}}
	onlyYes := llm.Settings{Schema: json.RawMessage(`{"const": "yes"}`)}
	for chunk, err := range models.Chat(ctx, question, onlyYes) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Print(chunk.Text)
	}
	// Output: "yes"
}

func ExampleModels_Chat_tools() {
	conversation := []llm.Message{{Role: "user", Content: "Is it raining in Oslo?"}}
	settings := llm.Settings{Seed: new(1), RequireTool: true, Tools: []llm.Tool{{
		Name: "weather", Description: "Tells the weather in a city.",
		Parameters: json.RawMessage(`{"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}`),
	}}}
	for chunk, err := range models.Chat(context.Background(), conversation, settings) {
		if err != nil {
			log.Fatal(err)
		}
		if call := chunk.ToolCall; call != nil {
			var arguments struct{ City string }
			if err := json.Unmarshal(call.Arguments, &arguments); err != nil {
				log.Fatal(err)
			}
			fmt.Println(call.Name, arguments.City)
			conversation = append(conversation,
				llm.Message{Role: "assistant", ToolCalls: []llm.ToolCall{*call}},
				llm.Message{Role: "tool", ToolCallID: call.ID, Content: "Light rain."})
			break
		}
	}
	fmt.Println(len(conversation), "messages for the next Chat")
	// Output:
	// weather Oslo
	// 3 messages for the next Chat
}

func ExampleModels_Complete() {
	settings := llm.Settings{MaxTokens: 4, Temperature: new(0.0)}
	var story, finish string
	for chunk, err := range models.Complete(context.Background(), "Once upon a time", settings) {
		if err != nil {
			log.Fatal(err)
		}
		story, finish = story+chunk.Text, chunk.Finish
	}
	fmt.Println(story != "", finish)
	// Output: true length
}

func ExampleModels_Embed() {
	vectors, err := models.Embed(context.Background(), []string{"a cat", "a dog"}, llm.EmbedSettings{Prompt: "document"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(vectors), "vectors of", len(vectors[0]))
	// Output: 2 vectors of 64
}

func ExampleModels_Rerank() {
	scores, err := models.Rerank(context.Background(), "", "what purrs?", "a cat", "a dog", "a car")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(scores), "scores")
	// Output: 3 scores
}

func ExampleModels_Handler() {
	mux := http.NewServeMux()
	mux.Handle("/llm/", http.StripPrefix("/llm", models.Handler()))

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/llm/health", nil))
	fmt.Println(answer.Body)
	// Output: {"backend":"cpu","status":"ok"}
}
