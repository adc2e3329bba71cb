package server

import (
	"encoding/json"
	"slices"
	"strings"

	"mkbundle/runtime/internal/chat"
)

// A tool is a function in OpenAI's shape, for which templates are written.
type tool struct {
	Name        string          `json:"name"`
	Description *string         `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Strict      *bool           `json:"strict,omitempty"`
}

func readTool(o *object, schemaField string) tool {
	t := tool{Name: o.requiredText("name"), Parameters: o.verbatim(schemaField)}
	o.read("description", &t.Description, "a string")
	o.read("strict", &t.Strict, "true or false")
	return t
}

// isFunction reports whether a tool has no type or the one that its dialect gives to
// functions. Any other is run or defined by the API's owner, and so is left out.
func isFunction(o *object, functionType string) bool {
	kind := o.optionalText("type")
	if kind != "" && kind != functionType {
		o.ignore(kind)
	}
	return kind == "" || kind == functionType
}

func describeTools(tools []tool) json.RawMessage {
	type wrapped struct {
		Type     string `json:"type"`
		Function tool   `json:"function"`
	}
	list := make([]wrapped, len(tools))
	for i, t := range tools {
		list[i] = wrapped{"function", t}
	}
	return encodeList(list)
}

// encodeList encodes what was JSON before, and so cannot fail. An empty list is nil.
func encodeList[T any](list []T) json.RawMessage {
	if len(list) == 0 {
		return nil
	}
	data, _ := encode(list)
	return data
}

// A toolChoice is OpenAI's, which may also narrow the tools.
type toolChoice struct {
	chat.ToolChoice
	allowed map[string]bool // nil allows all
}

func (c toolChoice) allows(name string) bool { return c.allowed == nil || c.allowed[name] }

// readToolChoice reads OpenAI's word, or an object. Chat Completions has its fields one level down, under its type.
func readToolChoice(body *object) (c toolChoice) {
	unwrap := func(o *object) *object {
		if kind := o.optionalText("type"); slices.Contains([]string{"function", "allowed_tools"}, kind) && o.has(kind) {
			return o.child(kind)
		}
		return o
	}
	modes := map[string]chat.ToolMode{"none": chat.ToolsNone, "required": chat.ToolsRequired, "any": chat.ToolsRequired}
	if !body.has("tool_choice") || body.isText("tool_choice") {
		c.Mode = modes[body.oneOf("tool_choice", "auto", "none", "required", "any", "")]
		return c
	}
	choice := body.child("tool_choice")
	kind, choice := choice.oneOf("type", "function", "custom", "allowed_tools"), unwrap(choice)
	if kind != "allowed_tools" {
		c.Mode, c.Name = chat.ToolsRequired, qualify(choice.optionalText("namespace"), choice.requiredText("name"))
		return c
	}
	c.Mode, c.allowed = modes[choice.oneOf("mode", "auto", "required", "")], map[string]bool{}
	for o := range choice.children("tools", "an array") {
		o = unwrap(o)
		c.allowed[qualify(o.optionalText("namespace"), o.optionalText("name"))] = true
	}
	return c
}

// qualify returns the name by which the model knows a tool of a namespace, as MCP's clients write it.
func qualify(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return strings.TrimSuffix(namespace, "__") + "__" + name
}

// readArguments returns a call's arguments as JSON text, which is how OpenAI sends them.
func readArguments(call *object, name string) string {
	var arguments string
	if call.isText(name) {
		call.text(name, &arguments)
		call.countInner(name, arguments)
	} else if call.has(name) {
		arguments = string(call.fields[name])
	}
	if strings.TrimSpace(arguments) == "" {
		return "{}"
	}
	return arguments
}
