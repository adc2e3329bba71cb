//go:build full

package clients

import (
	"errors"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
)

// messageBothWays returns a whole message, having checked that a stream adds up to it.
func messageBothWays(t *testing.T, client anthropic.Client, params anthropic.MessageNewParams) *anthropic.Message {
	t.Helper()
	whole, err := client.Messages.New(t.Context(), params)
	must(t, err)
	stream, sum := client.Messages.NewStreaming(t.Context(), params), anthropic.Message{}
	for stream.Next() {
		must(t, sum.Accumulate(stream.Current()))
	}
	must(t, stream.Err())
	prompt := func(u anthropic.Usage) int64 { return u.InputTokens + u.CacheReadInputTokens }
	if len(sum.Content) != len(whole.Content) || sum.StopReason != whole.StopReason ||
		sum.Usage.OutputTokens != whole.Usage.OutputTokens || prompt(sum.Usage) != prompt(whole.Usage) || sum.Usage.CacheReadInputTokens == 0 {
		t.Fatalf("the stream has %s, and the whole answer %s", sum.RawJSON(), whole.RawJSON())
	}
	compact := func(input []byte) string { return strings.Join(strings.Fields(string(input)), "") }
	for i, want := range whole.Content {
		if got := sum.Content[i]; got.Type != want.Type || got.Text != want.Text || got.Thinking != want.Thinking ||
			got.Name != want.Name || compact(got.Input) != compact(want.Input) {
			t.Errorf("the stream has %s, and the whole answer %s", got.RawJSON(), want.RawJSON())
		}
	}
	return whole
}

func TestAnthropicMessages(t *testing.T) {
	client := anthropic.NewClient(option.WithBaseURL(serve(t).URL), option.WithAPIKey(key), option.WithMaxRetries(0))
	base := anthropic.MessageNewParams{
		Model: "any", MaxTokens: 8, System: []anthropic.TextBlockParam{{Text: "Be brief."}},
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Where to?"))},
	}

	t.Run("text and its count", func(t *testing.T) {
		message := messageBothWays(t, client, base)
		count, err := client.Messages.CountTokens(t.Context(), anthropic.MessageCountTokensParams{
			Model: "any", Messages: base.Messages, System: anthropic.MessageCountTokensParamsSystemUnion{OfTextBlockArray: base.System},
		})
		if must(t, err); count.InputTokens != message.Usage.InputTokens || message.StopReason != "max_tokens" || message.Content[0].Text == "" {
			t.Errorf("counted %d for %s", count.InputTokens, message.RawJSON())
		}
	})

	t.Run("a tool and its result", func(t *testing.T) {
		params := base
		input := anthropic.ToolInputSchemaParam{Properties: properties, Required: []string{"city"}}
		params.Tools, params.ToolChoice = []anthropic.ToolUnionParam{anthropic.ToolUnionParamOfTool(input, "travel")}, anthropic.ToolChoiceParamOfTool("travel")
		params.MaxTokens = 200
		message := messageBothWays(t, client, params)
		if message.StopReason != "tool_use" {
			t.Fatalf("got %s", message.RawJSON())
		}
		wantCity(t, string(message.Content[0].Input))
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(message.Content[0].ID, "Booked.", false)))
		params.ToolChoice, params.MaxTokens = anthropic.ToolChoiceUnionParam{}, 4
		messageBothWays(t, client, params)
	})

	t.Run("models", func(t *testing.T) {
		models, err := client.Models.List(t.Context(), anthropic.ModelListParams{})
		if must(t, err); len(models.Data) != 1 || models.Data[0].DisplayName == "" || models.HasMore {
			t.Errorf("got %s", models.RawJSON())
		}
	})

	t.Run("errors", func(t *testing.T) {
		_, wrongKey := client.Messages.New(t.Context(), base, option.WithAPIKey("wrong"))
		params := base
		params.System = []anthropic.TextBlockParam{{Text: tooLong}}
		overflow := client.Messages.NewStreaming(t.Context(), params).Err()
		for kind, err := range map[anthropic.ErrorType]error{"authentication_error": wrongKey, "invalid_request_error": overflow} {
			if e, ok := errors.AsType[*anthropic.Error](err); !ok || e.Type() != kind {
				t.Errorf("got %v, want %s", err, kind)
			}
		}
	})
}
