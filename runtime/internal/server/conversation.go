package server

import (
	"cmp"
	"maps"

	"mkbundle/runtime/internal/chat"
)

// What the chat dialects have in common.

// converse runs a job on a conversation that was read from body.
func (m *Model) converse(j *job, body *object, conversation chat.Request, d dialect, out *response) error {
	if err := m.prepareJob(j, body, conversation); err != nil {
		return err
	}
	return m.run(j, d, out)
}

func (m *Model) prepareJob(j *job, body *object, conversation chat.Request) (err error) {
	textOnly.check(body)
	rawOnly.check(body)
	j.pingInterval = readPingInterval(body)
	if j.turn, err = m.prepare(body, conversation); err != nil {
		return err
	}
	if j.turn.Truncated {
		body.ignore("oldest_messages")
	}
	j.prompts = [][]int32{j.turn.Prompt}
	return nil
}

// promptRoom returns the length to which a conversation is truncated, so that the reply has room too.
func (m *Model) promptRoom(j *job) int {
	reply := m.Engine.Context() / 8
	if j.MaxTokens >= 0 {
		reply = min(reply, j.MaxTokens)
	}
	return m.Engine.Context() - reply
}

// mergeExtraParams takes llama.cpp's place for its own fields in the APIs whose SDKs allow no others.
func mergeExtraParams(body *object) { maps.Copy(body.fields, body.child("extra_params").fields) }

// readTemplateSettings reads what every chat dialect takes beside its messages and tools.
func readTemplateSettings(body *object) chat.Request {
	request := chat.Request{Variables: body.verbatim("chat_template_kwargs"), Format: readFormat(body)}
	readReasoning(body, &request)
	if parallel := true; body.boolean("parallel_tool_calls", &parallel) {
		request.SingleCall = !parallel
	}
	return request
}

// readReasoning takes every server's spelling, in every dialect.
func readReasoning(body *object, request *chat.Request) {
	reasoning := body.child("reasoning")
	hints{"exclude": {`false`}, "summary": {`"none"`}}.check(reasoning)
	reasoning.text("effort", &request.Effort)
	body.child("output_config").text("effort", &request.Effort)
	body.text("reasoning_effort", &request.Effort)
	if body.isText("think") {
		body.text("think", &request.Effort)
	} else {
		readSwitch(body, "think", request)
	}
	readSwitch(body, "enable_thinking", request)
	readSwitch(reasoning, "enabled", request)
	if body.isObject("thinking") {
		readThinking(body.child("thinking"), request)
	} else {
		readSwitch(body, "thinking", request)
	}

	readBudget(reasoning, "max_tokens", request)
	for _, name := range []string{"thinking_budget", "thinking_token_budget", "thinking_budget_tokens", "reasoning_budget_tokens"} {
		readBudget(body, name, request)
	}
	body.text("reasoning_budget_message", &request.BudgetMessage)
	if name := body.optionalText("reasoning_format"); name != "" {
		var err error
		if request.ReasoningFormat, err = chat.ParseReasoningFormat(name); err != nil {
			body.reject("reasoning_format", "is %.40q; %v", name, err)
		}
	}
}

// readThinking reads Anthropic's object, which other servers have taken up.
func readThinking(thinking *object, request *chat.Request) {
	switch kind := thinking.optionalText("type"); kind {
	case "enabled", "adaptive", "disabled":
		setReasoning(request, kind != "disabled")
	default:
		hints{"type": nil}.check(thinking)
	}
	readBudget(thinking, "budget_tokens", request)
}

func readSwitch(o *object, name string, request *chat.Request) {
	if on := false; o.boolean(name, &on) {
		setReasoning(request, on)
	}
}

func setReasoning(request *chat.Request, on bool) {
	if request.Effort = cmp.Or(request.Effort, chat.EffortOn); !on {
		request.Effort = chat.EffortOff
	}
}

// readBudget reads the most tokens that reasoning may take: -1 is any number, and 0 none.
func readBudget(o *object, name string, request *chat.Request) {
	budget := -1
	if o.integer(name, &budget, -1); budget == 0 {
		request.Effort = chat.EffortOff
	} else if budget > 0 {
		request.ReasoningBudget = budget
	}
}

// readContinuation decides where the reply begins. As in llama.cpp and Anthropic's
// API, a final message of the assistant's is its start.
func readContinuation(body *object, request *chat.Request) {
	last := len(request.Messages) - 1
	if last < 0 {
		body.reject("messages", "must have at least one message")
		return
	}
	final := request.Messages[last]
	continuable := final.Role == "assistant" && len(final.ToolCalls) == 0 && final.Parts == nil
	continued, addPrompt := continuable, true
	if body.boolean("add_generation_prompt", &addPrompt) {
		continued = false
	}
	body.boolean("continue_final_message", &continued)
	switch {
	case !continued:
		request.NoGenerationPrompt = !addPrompt
	case !continuable:
		body.reject("messages", "can only be continued from an assistant's text")
	default:
		if request.Messages, request.Prefill = request.Messages[:last], final.Content; last == 0 {
			request.Messages = []chat.Message{{Role: "user"}}
		}
		if final.Reasoning != "" {
			body.ignore("final_reasoning")
		}
	}
}
