package ollama

import (
	"fmt"
	"regexp"
	"strings"
	"text/template/parse"
)

// The methods here return Jinja expressions that can stand as operands.

func (t *translator) pipeline(pipe *parse.PipeNode, dot string) string {
	var piped []string
	for _, command := range pipe.Cmds {
		function, isCall := command.Args[0].(*parse.IdentifierNode)
		if !isCall && len(command.Args)+len(piped) > 1 {
			return t.refuse(command)
		} else if !isCall {
			piped = []string{t.value(command.Args[0], dot)}
			continue
		}
		var arguments []string
		for _, argument := range command.Args[1:] {
			arguments = append(arguments, t.value(argument, dot))
		}
		call, known := call(function.Ident, append(arguments, piped...))
		if !known {
			return t.refuse(command)
		}
		piped = []string{"(" + call + ")"}
	}
	return piped[0]
}

// value refuses the root, which only its fields stand for.
func (t *translator) value(node parse.Node, dot string) string {
	if value := t.operand(node, dot); value != root {
		return value
	}
	return t.refuse(node)
}

func (t *translator) operand(node parse.Node, dot string) string {
	switch node := node.(type) {
	case *parse.DotNode:
		return dot
	case *parse.FieldNode:
		return t.fields(node, dot, node.Ident)
	case *parse.ChainNode:
		return t.fields(node, t.value(node.Node, dot), node.Field)
	case *parse.VariableNode:
		if value, found := t.lookup(node.Ident[0]); found {
			return t.fields(node, value, node.Ident[1:])
		}
	case *parse.PipeNode:
		if len(node.Decl) == 0 {
			return t.pipeline(node, dot)
		}
	case *parse.IdentifierNode:
		if call, known := call(node.Ident, nil); known {
			return call
		}
	case *parse.StringNode:
		return quote(node.Text)
	case *parse.BoolNode:
		return node.String()
	case *parse.NumberNode:
		if node.IsInt {
			return fmt.Sprintf("(%d)", node.Int64)
		}
	}
	return t.refuse(node)
}

// The keys that stand for the fields of messages, calls and tools. Go has "" for a missing text.
var (
	textFields = map[string]string{
		"Role": "role", "Content": "content", "Thinking": "thinking", "ToolName": "name", "ToolCallID": "tool_call_id",
		"ID": "id", "Name": "name", "Description": "description", "Type": "type",
	}
	otherFields = map[string]string{
		"ToolCalls": "tool_calls", "Images": "images", "Function": "function", "Arguments": "arguments",
		"Parameters": "parameters", "Properties": "properties", "Required": "required", "Enum": "enum",
	}
)

func (t *translator) fields(node parse.Node, value string, names []string) string {
	for _, name := range names {
		switch {
		case value == root:
			t.seen[name], value = true, "("+t.rootField(name)+")"
		case textFields[name] != "":
			value = fmt.Sprintf("((%s or {}).%s or '')", value, textFields[name])
		case otherFields[name] != "":
			value = fmt.Sprintf("(%s or {}).%s", value, otherFields[name])
		default:
			return t.refuse(node)
		}
	}
	return value
}

// rootField is empty for a name that Ollama does not give in a chat, such as Suffix.
func (t *translator) rootField(name string) string {
	switch {
	case name == "System":
		return t.system
	case name == "Prompt":
		return t.prompt
	case name == "Response":
		return t.response
	case name == "Messages":
		return "v.turns"
	case name == "Tools" && !t.byExchange:
		return "tools or []"
	case name == "Think":
		return "enable_thinking is defined and enable_thinking"
	case name == "IsThinkSet":
		return "enable_thinking is defined"
	case name == "ThinkLevel":
		return "reasoning_effort | default('')"
	}
	return "''"
}

// forms has the functions that take a fixed number of arguments, by name and number.
var forms = map[string]string{
	"not/1": "not %s", "len/1": "(%s or '') | length", "json/1": "json(%s)",
	"ne/2": "%s != %s", "lt/2": "%s < %s", "le/2": "%s <= %s", "gt/2": "%s > %s", "ge/2": "%s >= %s",
	"index/2": "%s[%s]", "slice/2": "%s[%s:]", "slice/3": "%s[%s:%s]", "print/1": "show(%s)",
	"currentDate/0": "strftime_now('%%Y-%%m-%%d')",
}

func call(function string, arguments []string) (expression string, known bool) {
	if form, found := forms[fmt.Sprint(function, "/", len(arguments))]; found {
		var values []any
		for _, argument := range arguments {
			values = append(values, argument)
		}
		return fmt.Sprintf(form, values...), true
	}
	switch {
	case len(arguments) == 0:
	case function == "and" || function == "or":
		return strings.Join(arguments, " "+function+" "), true
	case function == "eq" && len(arguments) > 1:
		return fmt.Sprintf("%s in [%s]", arguments[0], strings.Join(arguments[1:], ", ")), true
	case function == "print": // It puts a space between two values if neither is a text.
		expression = "show(" + arguments[0] + ")"
		for i, argument := range arguments[1:] {
			expression += fmt.Sprintf(" ~ ('' if %s is string or %s is string else ' ') ~ show(%[2]s)", arguments[i], argument)
		}
		return expression, len(expression) <= maxTemplateBytes // Nesting would triple it each time.
	case function == "printf" && arguments[0][0] == '\'':
		return printf(arguments[0], arguments[1:])
	}
	return "", false
}

// printf takes a quoted format whose verbs are %s, %v and %d.
func printf(format string, arguments []string) (expression string, known bool) {
	known = true
	expression = regexp.MustCompile(`%.`).ReplaceAllStringFunc(format, func(verb string) string {
		if verb == "%%" {
			return "%"
		}
		if known = known && len(arguments) > 0 && strings.Contains("%s%v%d", verb); !known {
			return ""
		}
		value := arguments[0]
		arguments = arguments[1:]
		return "' ~ show(" + value + ") ~ '"
	})
	return expression, known && len(arguments) == 0
}
