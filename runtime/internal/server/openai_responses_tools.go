package server

import (
	"encoding/json"
	"strings"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/grammar"
)

// A toolOrigin is what the client calls a tool that the model knows as a plain function.
type toolOrigin struct {
	namespace, name string
	custom          bool // it takes free text
}

// readResponsesTools offers the tools as functions, and returns their origins by those functions' names.
func readResponsesTools(body *object, request *chat.Request) map[string]toolOrigin {
	choice, origins := readToolChoice(body), map[string]toolOrigin{}
	var tools []tool
	add := func(o *object, namespace string) {
		origin := toolOrigin{namespace: namespace, custom: o.optionalText("type") == "custom"}
		if !origin.custom && !isFunction(o, "function") {
			return
		}
		t := readTool(o, "parameters")
		if origin.custom {
			describeCustomTool(&t, o.child("format"))
		}
		origin.name, t.Name = t.Name, qualify(namespace, t.Name)
		if choice.allows(t.Name) || namespace != "" && choice.allows(namespace) {
			tools, origins[t.Name] = append(tools, t), origin
		}
		if len(tools) > maxItems {
			body.reject("tools", "has more than %d tools", maxItems)
		}
	}
	for o := range body.children("tools", "an array") {
		if o.optionalText("type") != "namespace" {
			add(o, "")
			continue
		}
		namespace, first := o.requiredText("name"), len(tools)
		if len(namespace) > maxNamespace {
			o.reject("name", "has %d bytes; the limit is %d", len(namespace), maxNamespace)
		}
		for inner := range o.children("tools", "an array") {
			add(inner, namespace)
		}
		if len(tools) > first { // templates have no place for a namespace's own description
			tools[first].describe(o.optionalText("description"))
		}
	}
	request.Tools, request.ToolChoice = describeTools(tools), choice.ToolChoice
	return origins
}

const maxNamespace = 128

// describe adds a paragraph to a tool's description.
func (t *tool) describe(text string) {
	if t.Description != nil {
		text = strings.TrimSpace(*t.Description + "\n\n" + text)
	}
	t.Description = &text
}

// describeCustomTool makes a function of one string. The model is shown a grammar, and not held to it.
func describeCustomTool(t *tool, format *object) {
	t.Parameters = json.RawMessage(`{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`)
	if format.oneOf("type", "text", "grammar", "") == "grammar" {
		t.describe("The input must match this " + format.optionalText("syntax") + " grammar:\n" + format.requiredText("definition"))
		format.ignore("tools.format")
	}
}

// readCustomCall returns a call of a custom tool as the model wrote it.
func readCustomCall(id string, call *object) chat.ToolCall {
	name := qualify(call.optionalText("namespace"), call.requiredText("name"))
	return chat.ToolCall{ID: id, Name: name, Arguments: `{"input": ` + grammar.Quote(call.optionalText("input")) + `}`}
}

// customInput returns the string in a custom tool's arguments, or nothing if a limit cut them off.
func customInput(arguments string) string {
	var call struct{ Input string }
	_ = json.Unmarshal([]byte(arguments), &call)
	return call.Input
}
