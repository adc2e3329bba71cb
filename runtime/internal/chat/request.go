package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"mkbundle/runtime/internal/template"
)

// A Message is one turn of a conversation.
type Message struct {
	Role, Content string
	// Extra is an optional JSON object of further fields, such as tool_calls. A
	// "content" in it, which can be null or a list of parts, replaces Content.
	Extra json.RawMessage
}

// A Request is a conversation to format. Nothing in it is trusted.
type Request struct {
	Messages []Message
	// Tools is an optional JSON list, in the shape of OpenAI's API.
	Tools json.RawMessage
	// Variables is an optional JSON object of variables for the template. They override those in Options.
	Variables json.RawMessage
	// NoGenerationPrompt leaves out the opening of the assistant's turn.
	NoGenerationPrompt bool
	// Prefill is the start of the reply, for the model to continue.
	Prefill string
}

// variablesFor returns what transformers' apply_chat_template gives a template.
func (f *Formatter) variablesFor(r Request) (*template.Dict, error) {
	variables := &template.Dict{}
	variables.Set("documents", nil)
	variables.Set("bos_token", template.Trusted(f.tokenizer.Spelling(f.tokenizer.BOS())))
	variables.Set("eos_token", template.Trusted(f.tokenizer.Spelling(f.tokenizer.EOS())))

	own, err := parseVariables(f.variables, template.Trusted)
	if err != nil {
		return nil, err
	}
	requested, err := parseVariables(r.Variables, template.Untrusted)
	if err != nil {
		return nil, err
	}
	messages, err := messageList(r.Messages)
	if err != nil {
		return nil, err
	}
	tools, err := toolList(r.Tools)
	if err != nil {
		return nil, err
	}
	variables.Update(own)
	variables.Update(requested)
	variables.Set("messages", messages)
	variables.Set("tools", tools)
	variables.Set("add_generation_prompt", !r.NoGenerationPrompt)
	return variables, nil
}

func parseVariables(data json.RawMessage, mark func(string) template.Text) (*template.Dict, error) {
	variables, err := parseObject(data, mark)
	if err != nil {
		return nil, fmt.Errorf("chat template variables: %w", err)
	}
	for _, name := range []string{"messages", "tools", "add_generation_prompt"} {
		if _, ok := variables.Get(name); ok {
			return nil, fmt.Errorf("chat template variables: %s comes from the request itself; leave it out", name)
		}
	}
	return variables, nil
}

// parseObject takes nothing, and null, as an empty object.
func parseObject(data json.RawMessage, mark func(string) template.Text) (*template.Dict, error) {
	if len(data) == 0 {
		return &template.Dict{}, nil
	}
	value, err := template.ParseJSON(data, mark)
	if value == nil {
		return &template.Dict{}, err
	}
	object, ok := value.(*template.Dict)
	if !ok {
		return nil, errors.New(`expected a JSON object, such as {"name": "value"}`)
	}
	return object, nil
}

func messageList(messages []Message) (template.Value, error) {
	if len(messages) == 0 {
		return nil, errors.New("the conversation is empty; send at least one message")
	}
	items := make([]template.Value, len(messages))
	for i, m := range messages {
		extra, err := parseObject(m.Extra, template.Untrusted)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", i, err)
		}
		fields := &template.Dict{}
		fields.Set("role", role(m.Role))
		fields.Set("content", template.Untrusted(m.Content))
		fields.Update(extra)
		fields.Set("role", role(m.Role))
		items[i] = fields
	}
	return template.List(items...), nil
}

// role trusts the usual roles, from which templates such as Phi's build control
// tokens: '<|' + role + '|>'. Any other could name any token, so it stays text.
func role(name string) template.Text {
	switch name {
	case "system", "developer", "user", "assistant", "tool", "function", "ipython", "observation":
		return template.Trusted(name)
	}
	return template.Untrusted(name)
}

// toolList gives None for an empty list, which many templates would otherwise announce as tools.
func toolList(data json.RawMessage) (template.Value, error) {
	var tools []json.RawMessage
	if len(bytes.TrimSpace(data)) > 0 && json.Unmarshal(data, &tools) != nil {
		return nil, errors.New("tools: expected a JSON list")
	}
	if len(tools) == 0 {
		return nil, nil
	}
	list, err := template.ParseJSON(data, template.Untrusted)
	if err != nil {
		return nil, fmt.Errorf("tools: %w", err)
	}
	return list, nil
}
