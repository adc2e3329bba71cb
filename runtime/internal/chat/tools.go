package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

const maxTools = 512

// A tool is a function that the model may call.
type tool struct {
	name       string
	strict     bool
	parameters *grammar.Parameters
}

// The names are OpenAI's and MCP's. None of their characters has a meaning in any chat format.
var toolName = lazyRegexp(`^[\w.:/-]{1,128}$`)

// chosenTools returns the tools of a request, or the one that it names.
func chosenTools(r Request) ([]tool, error) {
	tools, err := parseTools(r.Tools, r.DeferredTools)
	switch choice := r.ToolChoice; {
	case err != nil:
		return nil, err
	case choice.Name != "":
		if tools = slices.DeleteFunc(tools, func(t tool) bool { return t.name != choice.Name }); len(tools) == 0 {
			return nil, fmt.Errorf("tool_choice names %.130q, which is not among the tools", choice.Name)
		}
	case choice.Mode == ToolsRequired && len(tools) == 0:
		return nil, errors.New("tool_choice requires a call, but there are no tools")
	}
	return tools, nil
}

func parseTools(lists ...json.RawMessage) (tools []tool, err error) {
	type definition struct {
		Type     string
		Function struct {
			Name       string
			Strict     bool
			Parameters json.RawMessage
		}
	}
	var list []definition
	for _, data := range lists {
		var more []definition
		if len(bytes.TrimSpace(data)) > 0 && json.Unmarshal(data, &more) != nil {
			return nil, errors.New(`tools: expected a JSON list of {"type": "function", "function": {"name": ..., "parameters": ...}}`)
		}
		list = append(list, more...)
	}
	if len(list) > maxTools {
		return nil, fmt.Errorf("there are %d tools; the limit is %d", len(list), maxTools)
	}
	var reader grammar.ParameterReader
	for i, item := range list {
		t := tool{name: item.Function.Name, strict: item.Function.Strict}
		switch {
		case item.Type != "function" && item.Type != "":
			return nil, fmt.Errorf("tool %d has the type %.40q; only function is supported", i, item.Type)
		case !toolName().MatchString(t.name):
			return nil, fmt.Errorf("tool %d has the name %.40q; want 1 to 128 letters, digits or any of _-.:/", i, t.name)
		case slices.ContainsFunc(tools, func(other tool) bool { return other.name == t.name }):
			return nil, fmt.Errorf("two tools are named %s", t.name)
		}
		if t.parameters, err = reader.Read(item.Function.Parameters, t.strict); err != nil {
			return nil, t.fault(err)
		}
		tools = append(tools, t)
	}
	return tools, nil
}

func (t tool) fault(err error) error {
	return fmt.Errorf("the parameters of the tool %s: %w", t.name, err)
}

// A toolForm is how a template is given the tools.
type toolForm int

const (
	asSent       toolForm = iota
	filledIn              // with a description and parameters, even if they are empty
	schemaAsText          // with the parameters in the description
)

// toolList gives None for an empty list, which many templates would otherwise announce as tools.
func toolList(data json.RawMessage, form toolForm) (template.Value, error) {
	var tools []json.RawMessage
	if len(bytes.TrimSpace(data)) > 0 && json.Unmarshal(data, &tools) != nil {
		return nil, errors.New("tools: expected a JSON list")
	}
	if len(tools) == 0 {
		return nil, nil
	}
	items := make([]template.Value, len(tools))
	for i, data := range tools {
		tool, err := parseObject(data, template.Untrusted)
		if err != nil {
			return nil, fmt.Errorf("tools: %w", err)
		}
		function, _ := tool.Get("function")
		if fields, ok := function.(*template.Dict); ok && form != asSent {
			if form == schemaAsText {
				describeSchema(fields, data)
			}
			fillIn(fields)
		}
		items[i] = tool
	}
	return template.List(items...), nil
}

func describeSchema(fields *template.Dict, tool json.RawMessage) {
	var t struct {
		Function struct {
			Description string
			Parameters  json.RawMessage
		}
	}
	if json.Unmarshal(tool, &t) == nil && t.Function.Parameters != nil {
		fields.Set("description", template.Untrusted(paragraphs(t.Function.Description, "Parameters: "+string(t.Function.Parameters))))
		fields.Set("parameters", nil)
	}
}

func fillIn(fields *template.Dict) {
	if description, _ := fields.Get("description"); description == nil {
		fields.Set("description", template.Trusted(""))
	}
	if parameters, _ := fields.Get("parameters"); parameters == nil {
		none, _ := parseObject(json.RawMessage(`{"type": "object", "properties": {}}`), template.Trusted)
		fields.Set("parameters", none)
	}
}
