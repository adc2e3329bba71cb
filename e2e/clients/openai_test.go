//go:build full

package clients

import (
	"errors"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
)

func openAI(server *harness.Server) openai.Client {
	return openai.NewClient(option.WithBaseURL(server.URL+"/v1"), option.WithAPIKey(key), option.WithMaxRetries(0))
}

func wantOpenAIError(t *testing.T, err error, status int, kind string) {
	t.Helper()
	if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != status || e.Type != kind || e.Message == "" {
		t.Errorf("got %v, want %d %s", err, status, kind)
	}
}

// chatBothWays returns a whole answer, having checked that a stream adds up to it.
func chatBothWays(t *testing.T, client openai.Client, params openai.ChatCompletionNewParams) *openai.ChatCompletion {
	t.Helper()
	whole, err := client.Chat.Completions.New(t.Context(), params)
	must(t, err)
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream, sum := client.Chat.Completions.NewStreaming(t.Context(), params), openai.ChatCompletionAccumulator{}
	for stream.Next() {
		if !sum.AddChunk(stream.Current()) {
			t.Fatalf("the SDK refuses the chunk %s", stream.Current().RawJSON())
		}
	}
	must(t, stream.Err())
	if len(sum.Choices) != len(whole.Choices) || sum.Usage.TotalTokens != whole.Usage.TotalTokens || sum.Usage.PromptTokensDetails.CachedTokens == 0 {
		t.Fatalf("the stream has %d choices and %+v, and the whole answer is %s", len(sum.Choices), sum.Usage, whole.RawJSON())
	}
	for i, want := range whole.Choices {
		got := sum.Choices[i]
		if got.Message.Content != want.Message.Content || got.FinishReason != want.FinishReason ||
			len(got.Logprobs.Content) != len(want.Logprobs.Content) || len(got.Message.ToolCalls) != len(want.Message.ToolCalls) {
			t.Fatalf("the stream has %+v, and the whole answer %s", got, want.RawJSON())
		}
		for j, call := range want.Message.ToolCalls {
			if f := got.Message.ToolCalls[j].Function; f.Name != call.Function.Name || f.Arguments != call.Function.Arguments {
				t.Errorf("the stream calls %+v, and the whole answer %s", f, call.RawJSON())
			}
		}
	}
	return whole
}

func TestOpenAIChat(t *testing.T) {
	client := openAI(serve(t))
	base := openai.ChatCompletionNewParams{
		Model: "any", Seed: openai.Int(1),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.DeveloperMessage("Be brief."), openai.UserMessage("Where to?")},
	}

	t.Run("choices", func(t *testing.T) {
		params := base
		params.N, params.Temperature, params.MaxCompletionTokens = openai.Int(2), openai.Float(1.5), openai.Int(12)
		params.Logprobs, params.TopLogprobs, params.LogitBias = openai.Bool(true), openai.Int(2), map[string]int64{"2": -100}
		choices := chatBothWays(t, client, params).Choices
		if c := choices[1]; c.Message.Content == choices[0].Message.Content || c.FinishReason != "length" || len(c.Logprobs.Content[11].TopLogprobs) != 2 {
			t.Errorf("got %s and %s", choices[0].RawJSON(), c.RawJSON())
		}
	})

	t.Run("a schema", func(t *testing.T) {
		params := base
		params.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "place", Schema: schema}}
		wantCity(t, chatBothWays(t, client, params).Choices[0].Message.Content)
	})

	t.Run("a tool and its result", func(t *testing.T) {
		params := base
		params.Tools = []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "travel", Parameters: schema})}
		params.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "travel"})
		choice := chatBothWays(t, client, params).Choices[0]
		if choice.FinishReason != "tool_calls" || len(choice.Message.ToolCalls) != 1 {
			t.Fatalf("got %s", choice.RawJSON())
		}
		call := choice.Message.ToolCalls[0]
		wantCity(t, call.Function.Arguments)
		params.Messages = append(params.Messages, choice.Message.ToParam(), openai.ToolMessage("Booked.", call.ID))
		params.ToolChoice, params.MaxTokens = openai.ChatCompletionToolChoiceOptionUnionParam{}, openai.Int(4)
		chatBothWays(t, client, params)
	})

	t.Run("errors", func(t *testing.T) {
		_, err := client.Chat.Completions.New(t.Context(), base, option.WithAPIKey("wrong"))
		wantOpenAIError(t, err, 401, "authentication_error")
		params := openai.ChatCompletionNewParams{Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(tooLong)}}
		wantOpenAIError(t, client.Chat.Completions.NewStreaming(t.Context(), params).Err(), 400, "exceed_context_size_error")
	})
}

func TestOpenAICompletionsAndModels(t *testing.T) {
	client := openAI(serve(t))
	params := openai.CompletionNewParams{
		Model: "any", Prompt: openai.CompletionNewParamsPromptUnion{OfArrayOfStrings: []string{"One", "Two"}},
		MaxTokens: openai.Int(8), Logprobs: openai.Int(1), Seed: openai.Int(1), LogitBias: map[string]int64{"2": -100},
	}
	whole, err := client.Completions.New(t.Context(), params)
	must(t, err)
	stream, texts := client.Completions.NewStreaming(t.Context(), params), [2]string{}
	for stream.Next() {
		choice := stream.Current().Choices[0]
		texts[choice.Index] += choice.Text
	}
	must(t, stream.Err())
	for i, text := range texts {
		if c := whole.Choices[i]; c.Text != text || text == "" || len(c.Logprobs.TokenLogprobs) != 8 {
			t.Errorf("the stream has %q, and the whole answer %s", text, c.RawJSON())
		}
	}

	list, err := client.Models.List(t.Context())
	must(t, err)
	model, err := client.Models.Get(t.Context(), list.Data[0].ID)
	if must(t, err); model.ID != whole.Model {
		t.Errorf("the model is %q, and answers as %q", model.ID, whole.Model)
	}
}

func respondBothWays(t *testing.T, client openai.Client, params responses.ResponseNewParams) *responses.Response {
	t.Helper()
	whole, err := client.Responses.New(t.Context(), params)
	must(t, err)
	var deltas, want string
	var last responses.ResponseStreamEventUnion
	stream := client.Responses.NewStreaming(t.Context(), params)
	for stream.Next() {
		last = stream.Current()
		deltas += last.Delta
	}
	must(t, stream.Err())
	if want = whole.OutputText(); whole.Output[0].Type == "function_call" {
		want = whole.Output[0].AsFunctionCall().Arguments
	}
	if deltas != want || last.Type != "response."+string(whole.Status) || last.Response.Usage.TotalTokens != whole.Usage.TotalTokens {
		t.Errorf("the stream has %q and ends in %s; the whole answer is %s", deltas, last.RawJSON(), whole.RawJSON())
	}
	return whole
}

func TestOpenAIResponses(t *testing.T) {
	client := openAI(serve(t))
	params := responses.ResponseNewParams{Model: "any", Instructions: openai.String("Be brief.")}
	params.Input.OfInputItemList = responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage("Where to?", "user")}
	params.Tools = []responses.ToolUnionParam{responses.ToolParamOfFunction("travel", schema, true)}
	params.ToolChoice.OfFunctionTool = &responses.ToolChoiceFunctionParam{Name: "travel"}
	call := respondBothWays(t, client, params).Output[0].AsFunctionCall()
	wantCity(t, call.Arguments)

	result := &responses.ResponseInputItemFunctionCallOutputParam{CallID: openai.String(call.CallID)}
	result.Output.OfString = openai.String("Booked.")
	params.Input.OfInputItemList = append(params.Input.OfInputItemList,
		responses.ResponseInputItemUnionParam{OfFunctionCall: new(call.ToParam())}, responses.ResponseInputItemUnionParam{OfFunctionCallOutput: result})
	params.Tools, params.ToolChoice = nil, responses.ResponseNewParamsToolChoiceUnion{}
	params.Text.Format = responses.ResponseFormatTextConfigParamOfJSONSchema("place", schema)
	wantCity(t, respondBothWays(t, client, params).OutputText())

	params.MaxOutputTokens = openai.Int(2)
	if cut := respondBothWays(t, client, params); cut.IncompleteDetails.Reason != "max_output_tokens" {
		t.Errorf("got %s", cut.RawJSON())
	}
}

func TestOpenAIEmbeddings(t *testing.T) {
	t.Parallel()
	client := openAI(harness.Serve(t, harness.Bundle(t, testmodel.Options{Architecture: "bert", Width: 64, Heads: 2}), "--embedding"))
	answer, err := client.Embeddings.New(t.Context(), openai.EmbeddingNewParams{
		Model: "any", Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfTokenArrays: [][]int64{{5, 6}, {7, 8, 9}}},
	})
	if must(t, err); len(answer.Data) != 2 || answer.Data[1].Index != 1 || len(answer.Data[1].Embedding) != 64 || answer.Usage.PromptTokens != 5 {
		t.Errorf("got %s", answer.RawJSON())
	}
}
