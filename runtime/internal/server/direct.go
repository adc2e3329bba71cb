package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"mkbundle/runtime/internal/loader"
)

// An Answer is a whole reply to a request that did not come over HTTP.
type Answer struct {
	Content      string   `json:"content"`
	Reasoning    string   `json:"reasoning_content,omitempty"`
	ToolCalls    []fields `json:"tool_calls,omitempty"`
	FinishReason string   `json:"finish_reason"`
	// LogProbabilities are in the shape of OpenAI's "logprobs".
	LogProbabilities any `json:"logprobs,omitempty"`

	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	// Ignored names what the request had and the reply leaves out.
	Ignored []string `json:"ignored,omitempty"`
}

// A Refusal is an error that the request is to blame for.
type Refusal struct{ error }

// Direct returns what answers a body of /v1/chat/completions without HTTP, for any number of
// goroutines. checkName may refuse the model that a request names.
func Direct(loaded *loader.Model, checkName func(string) error) func(context.Context, []byte) (Answer, error) {
	m := newModel(loaded, "")
	return func(ctx context.Context, request []byte) (answer Answer, err error) {
		out := &response{ctx: ctx, prepared: func() {}, start: time.Now(), account: &account{budget: &budget{}}}
		body, err := parseDirect(request, checkName)
		if err == nil {
			body.ignored = &out.ignored
			err = takingPictures(func(m *Model, body *object, out *response) (err error) {
				answer, err = m.answerDirectly(body, out)
				return err
			})(m, body, out)
		}
		if err == nil || ctx.Err() != nil {
			return answer, ctx.Err()
		}
		failure, isWorded := errors.AsType[*apiError](err)
		if !isWorded {
			failure = describe(err)
		}
		if failure.Code == http.StatusInternalServerError || failure.Code == http.StatusServiceUnavailable && !isWorded {
			return answer, err
		}
		return answer, Refusal{failure}
	}
}

func parseDirect(request []byte, checkName func(string) error) (*object, error) {
	values := countValues(request)
	if values > maxValues {
		return nil, errBodyTooDense
	}
	body, err := parseBody(request)
	if err != nil {
		return nil, err
	}
	body.values = values
	if err := checkName(body.optionalText("model")); err != nil {
		return nil, invalid("%v", err)
	}
	return body, nil
}

func (m *Model) answerDirectly(body *object, out *response) (Answer, error) {
	j := m.readSettings(body)
	c := &chatCompletion{hideTop: readLogProbabilities(body, j, usualProbabilities)}
	if j.stream = false; j.choices != 1 {
		body.reject("n", "must be 1; repeat the line for more replies")
	}
	if err := m.prepareJob(j, body, readChat(body)); err != nil {
		return Answer{}, err
	}
	replies, err := m.produce(j, c, out)
	if err != nil {
		return Answer{}, err
	}
	r, choice := replies[0], fields{}
	c.addProbabilities(choice, r.probabilities)
	calls, _ := chatMessage(r)["tool_calls"].([]fields)
	return Answer{
		Content: r.joined(textBlock), Reasoning: r.joined(reasoningBlock), ToolCalls: calls, FinishReason: finishReason(r),
		LogProbabilities: choice["logprobs"], PromptTokens: out.usage.prompt, CompletionTokens: out.usage.generated, Ignored: out.ignored,
	}, nil
}
