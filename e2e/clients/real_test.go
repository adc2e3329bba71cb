//go:build full

package clients

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"

	"mkbundle/e2e/internal/harness"
)

var (
	caller   = flag.String("caller", "hf:ibm-granite/granite-4.0-350m", "the published model of TestRealToolCalls")
	reasoner = flag.Bool("reasoner", false, "that model can also reason")
)

const (
	question = "What is the weather in Lisbon?"
	purpose  = "Gets the current weather in a city."
	forecast = `{"city": "Lisbon", "celsius": 23, "sky": "sunny"}`
)

var place = map[string]any{"city": map[string]any{"type": "string"}}

func wantLisbon(t *testing.T, name, arguments string) {
	t.Helper()
	var value struct{ City string }
	if err := json.Unmarshal([]byte(arguments), &value); err != nil || name != "get_weather" || value.City != "Lisbon" {
		t.Errorf("the model calls %s with %s", name, arguments)
	}
}

// wantAnswer fails unless a text has a fact, and no marker.
func wantAnswer(t *testing.T, text, fact string) {
	t.Helper()
	if t.Log(text); !strings.Contains(text, fact) || strings.Contains(text, "<") {
		t.Errorf("want %s in plain words", fact)
	}
}

// Nothing forces these calls: the model chooses to make them, and to answer from their results.
func TestRealToolCalls(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.PublishedBundle(t, *caller, "q8_0"), "--temp", "0", "-c", "1024", "--api-key", key, "--reasoning", "off")
	chat := openAI(server)
	messages := anthropic.NewClient(option.WithBaseURL(server.URL), option.WithAPIKey(key), option.WithMaxRetries(0))

	t.Run("Chat Completions", func(t *testing.T) {
		params := openai.ChatCompletionNewParams{
			Model: "any", MaxTokens: openai.Int(80), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(question)},
			Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
				Name: "get_weather", Description: openai.String(purpose),
				Parameters: map[string]any{"type": "object", "properties": place, "required": []string{"city"}},
			})},
		}
		choice := chatBothWays(t, chat, params).Choices[0]
		if choice.FinishReason != "tool_calls" || len(choice.Message.ToolCalls) != 1 {
			t.Fatalf("got %s", choice.RawJSON())
		}
		call := choice.Message.ToolCalls[0]
		wantLisbon(t, call.Function.Name, call.Function.Arguments)
		params.Messages = append(params.Messages, choice.Message.ToParam(), openai.ToolMessage(forecast, call.ID))
		if choice = chatBothWays(t, chat, params).Choices[0]; choice.FinishReason != "stop" {
			t.Errorf("got %s", choice.RawJSON())
		}
		wantAnswer(t, choice.Message.Content, "23")
	})

	t.Run("Messages", func(t *testing.T) {
		tool := anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{Properties: place, Required: []string{"city"}}, "get_weather")
		tool.OfTool.Description = anthropic.String(purpose)
		params := anthropic.MessageNewParams{
			Model: "any", MaxTokens: 80, Tools: []anthropic.ToolUnionParam{tool},
			Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(question))},
		}
		message := messageBothWays(t, messages, params)
		if message.StopReason != "tool_use" {
			t.Fatalf("got %s", message.RawJSON())
		}
		call := message.Content[len(message.Content)-1]
		wantLisbon(t, call.Name, string(call.Input))
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(call.ID, forecast, false)))
		if message = messageBothWays(t, messages, params); message.StopReason != "end_turn" {
			t.Fatalf("got %s", message.RawJSON())
		}
		wantAnswer(t, message.Content[0].Text, "23")
	})

	if *reasoner {
		t.Run("reasoning", func(t *testing.T) { checkReasoning(t, chat, messages) })
	}
}

func checkReasoning(t *testing.T, chat openai.Client, messages anthropic.Client) {
	const system, sum, budget = "Be brief.", "What is 12 + 30? Give only the number.", 48
	params := openai.ChatCompletionNewParams{
		Model: "any", MaxTokens: openai.Int(2 * budget), ReasoningEffort: "low",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(system), openai.UserMessage(sum)},
	}
	params.SetExtraFields(map[string]any{"reasoning_budget_tokens": budget})
	var reply struct {
		Content   string
		Reasoning string `json:"reasoning_content"`
	}
	harness.Decode(t, chatBothWays(t, chat, params).Choices[0].Message.RawJSON(), &reply)
	wantAnswer(t, reply.Reasoning, "30")
	wantAnswer(t, reply.Content, "42")

	message := messageBothWays(t, messages, anthropic.MessageNewParams{
		Model: "any", MaxTokens: 2 * budget, Thinking: anthropic.ThinkingConfigParamOfEnabled(budget),
		System:   []anthropic.TextBlockParam{{Text: system}},
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(sum))},
	})
	if len(message.Content) != 2 || message.Content[0].Thinking != reply.Reasoning || message.Content[1].Text != reply.Content {
		t.Errorf("got %s", message.RawJSON())
	}
}
