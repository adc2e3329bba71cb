package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// A Message is one turn of a conversation.
type Message struct {
	Role, Content string
	// Parts, if any, come before Content.
	Parts []Part
	// Reasoning and ToolCalls belong to the assistant's messages.
	Reasoning string
	ToolCalls []ToolCall
	// ToolCallID says which call a message of the role "tool" answers.
	ToolCallID, Name string
	// Extra is an optional JSON object of further fields. A
	// "content" in it, which can be null or a list of parts, replaces Content.
	Extra json.RawMessage

	added template.Text // what we write after the content, because the template would not
}

// Size returns the bytes of a message's texts and pictures.
func (m Message) Size() int {
	size := len(m.Role) + len(m.Content) + len(m.Reasoning) + len(m.ToolCallID) + len(m.Name) + len(m.Extra)
	for _, call := range m.ToolCalls {
		size += len(call.ID) + len(call.Name) + len(call.Arguments)
	}
	for _, part := range m.Parts {
		if size += len(part.Text); part.Picture != nil {
			size += len(part.Picture.File())
		}
	}
	return size
}

func (m Message) isSystem() bool { return m.Role == "system" || m.Role == "developer" }

// A ToolCall asks for a function to be run. Arguments is the JSON text of an object.
type ToolCall struct {
	ID, Name, Arguments string
}

// A ToolMode says whether a reply calls tools.
type ToolMode int

// The modes, named as in OpenAI's tool_choice.
const (
	ToolsAuto ToolMode = iota
	ToolsNone
	ToolsRequired
)

// A ToolChoice with a Name requires one call of that tool, whatever its Mode.
type ToolChoice struct {
	Mode ToolMode
	Name string
}

// A Request is a conversation to format. Nothing in it is trusted.
type Request struct {
	Messages []Message
	// Tools is an optional JSON list, in the shape of OpenAI's API.
	Tools json.RawMessage
	// DeferredTools is another such list, which the template is not given: the conversation defines them.
	DeferredTools json.RawMessage
	ToolChoice    ToolChoice
	// SingleCall allows at most one tool call in the reply.
	SingleCall bool
	// Format constrains the reply's content. It overrides the one in Options.
	Format grammar.Source
	// Effort is OpenAI's reasoning_effort: "none" turns reasoning off, and any other turns it on.
	Effort string
	// ReasoningBudget, if positive, closes the reasoning after that many tokens.
	ReasoningBudget int
	// BudgetMessage ends reasoning that the budget closes.
	BudgetMessage   string
	ReasoningFormat ReasoningFormat
	// Variables is an optional JSON object of variables for the template. They override those in Options.
	Variables json.RawMessage
	// NoGenerationPrompt leaves out the opening of the assistant's turn.
	NoGenerationPrompt bool
	// Prefill is the start of the reply, for the model to continue.
	Prefill string
	// MaxPrompt, if positive, drops the oldest turns of a conversation that has more tokens.
	MaxPrompt int

	toolForm toolForm
	marks    Marks // of the pictures in the messages' content
	// These give the template a list of parts for content with pictures, and for any content.
	listPictures, listTexts bool
}

// variablesFor returns what transformers' apply_chat_template gives a template.
func (f *Formatter) variablesFor(r Request) (*template.Dict, error) {
	variables := &template.Dict{}
	variables.Set("documents", nil)
	variables.Set("bos_token", template.Trusted(f.tokenizer.Spelling(f.tokenizer.BOS())))
	variables.Set("eos_token", template.Trusted(f.tokenizer.Spelling(f.tokenizer.EOS())))

	own, err := parseVariables(f.options.Variables, template.Trusted)
	if err != nil {
		return nil, err
	}
	requested, err := parseVariables(r.Variables, template.Untrusted)
	if err != nil {
		return nil, err
	}
	messages, err := r.messageList()
	if err != nil {
		return nil, err
	}
	tools, err := toolList(r.Tools, r.toolForm)
	if err != nil {
		return nil, err
	}
	variables.Update(own)
	effort := cmp.Or(r.Effort, f.options.Effort)
	setEffort(variables, effort)
	variables.Update(requested)
	if _, given := requested.Get(thinkingAlias); effort != "" && !given {
		enabled, _ := variables.Get(thinkingVariable)
		variables.Set(thinkingAlias, enabled)
	}
	variables.Set("messages", messages)
	variables.Set("tools", tools)
	variables.Set("add_generation_prompt", !r.NoGenerationPrompt)
	return variables, nil
}

// The efforts that say only whether to reason, and not how much.
const (
	EffortOn  = "on"
	EffortOff = "none"
)

const (
	thinkingVariable = "enable_thinking"
	thinkingAlias    = "thinking" // Granite 3's and DeepSeek's
)

// setEffort sets the variables by which templates steer reasoning.
func setEffort(variables *template.Dict, effort string) {
	if effort == "" {
		return
	}
	variables.Set(thinkingVariable, effort != EffortOff)
	switch effort {
	case EffortOn:
	case EffortOff, "minimal":
		variables.Set("reasoning_effort", template.Trusted("low")) // the least that models know
	default:
		variables.Set("reasoning_effort", template.Untrusted(effort))
	}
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

func (r Request) messageList() (template.Value, error) {
	messages := r.Messages
	if len(messages) == 0 {
		return nil, errors.New("the conversation is empty; send at least one message")
	}
	items := make([]template.Value, len(messages))
	for i, m := range messages {
		var err error
		if items[i], err = m.fields(r.content(m)); err != nil {
			return nil, fmt.Errorf("message %d: %w", i, err)
		}
	}
	return template.List(items...), nil
}

func (m Message) fields(content template.Value) (*template.Dict, error) {
	extra, err := parseObject(m.Extra, template.Untrusted)
	if err != nil {
		return nil, err
	}
	fields := &template.Dict{}
	fields.Set("role", role(m.Role))
	fields.Set("content", content)
	for _, field := range [][2]string{
		{"reasoning_content", m.Reasoning}, {"thinking", m.Reasoning}, {"tool_call_id", m.ToolCallID}, {"name", m.Name},
	} {
		if field[1] != "" {
			fields.Set(field[0], template.Untrusted(field[1]))
		}
	}
	calls := make([]template.Value, len(m.ToolCalls))
	for i, call := range m.ToolCalls {
		if calls[i], err = call.fields(); err != nil {
			return nil, err
		}
	}
	if len(calls) > 0 {
		fields.Set("tool_calls", template.List(calls...))
	}
	fields.Update(extra)
	fields.Set("role", role(m.Role))
	return fields, nil
}

// fields has the arguments as an object, which is what templates expect.
func (c ToolCall) fields() (*template.Dict, error) {
	arguments, err := parseObject(json.RawMessage(c.object()), template.Untrusted)
	if err != nil {
		return nil, fmt.Errorf("the arguments of the call of %.130q: %w", c.Name, err)
	}
	function, fields := &template.Dict{}, &template.Dict{}
	function.Set("name", template.Untrusted(c.Name))
	function.Set("arguments", arguments)
	if c.ID != "" {
		fields.Set("id", template.Untrusted(c.ID))
	}
	fields.Set("type", template.Trusted("function"))
	fields.Set("function", function)
	return fields, nil
}

func (c ToolCall) object() string { return cmp.Or(strings.TrimSpace(c.Arguments), "{}") }

// role trusts the usual roles, from which templates such as Phi's build control
// tokens: '<|' + role + '|>'. Any other could name any token, so it stays text.
func role(name string) template.Text {
	switch name {
	case "system", "developer", "user", "assistant", "tool", "function", "ipython", "observation":
		return template.Trusted(name)
	}
	return template.Untrusted(name)
}
