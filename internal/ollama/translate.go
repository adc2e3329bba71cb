package ollama

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"text/template/parse"
	"unicode/utf8"
)

var (
	//go:embed frame.jinja
	frame string
	//go:embed turns.jinja
	turns string
)

// maxTemplateBytes is many times any published template.
const maxTemplateBytes = 128 << 10

// Translate turns one of Ollama's templates, in Go's text/template, into Jinja that
// renders the same. Objects print as JSON with their keys in the request's order.
func Translate(source string) (string, error) {
	if len(source) > maxTemplateBytes || !utf8.ValidString(source) {
		return "", fmt.Errorf("it is not UTF-8 text of at most %d KiB", maxTemplateBytes>>10)
	}
	tree := parse.New("template")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(source, "", "", map[string]*parse.Tree{}); err != nil {
		return "", err
	}
	whole := &translator{system: `v.systems | join('\n\n')`, prompt: "''", response: "''"}
	body := whole.translate(tree.Root)
	if whole.err != nil || whole.seen["Messages"] {
		return frame + body, whole.err
	}
	exchange := &translator{system: "system", prompt: "prompt", response: "response", byExchange: true}
	last := *exchange
	last.stopsAtResponse = true
	var ending string
	if !whole.seen["Response"] {
		ending = "{{ response }}"
	}
	const macro = "{%% macro %s(system, prompt, response) %%}%s%s{%% endmacro %%}\n"
	return frame + fmt.Sprintf(macro, "exchange", exchange.translate(tree.Root), ending) +
		fmt.Sprintf(macro, "last_exchange", last.translate(tree.Root), ending) + turns, nil
}

// A translator writes Jinja for a tree, and keeps its first error. Go's variables become
// attributes of the namespace v, since Jinja's own cannot be assigned from within a loop.
type translator struct {
	system, prompt, response string // expressions for those fields
	byExchange               bool
	stopsAtResponse, stopped bool

	out       strings.Builder
	variables []variable // in scope, innermost last
	count     int        // of the names made so far
	seen      map[string]bool
	err       error
}

type variable struct{ name, expression string }

// root stands for the value that the template is given, which has only fields.
const root = "$"

func (t *translator) translate(list *parse.ListNode) string {
	t.seen, t.variables = map[string]bool{}, []variable{{"$", root}}
	t.list(list, root)
	return t.out.String()
}

func (t *translator) refuse(node parse.Node) string {
	if t.err == nil {
		t.err = fmt.Errorf("%.60q is not supported", node)
	}
	return "none"
}

// tag ends with a line break, which Jinja drops.
func (t *translator) tag(format string, arguments ...any) {
	fmt.Fprintf(&t.out, "{%% "+format+" %%}\n", arguments...)
}

func (t *translator) newName() string {
	t.count++
	return fmt.Sprint("v.x", t.count)
}

func (t *translator) list(list *parse.ListNode, dot string) {
	for _, node := range list.Nodes {
		if t.stopped {
			return
		}
		switch node := node.(type) {
		case *parse.TextNode:
			fmt.Fprintf(&t.out, "{{ %s }}", quote(string(node.Text)))
		case *parse.ActionNode:
			t.action(node.Pipe, dot)
		case *parse.IfNode:
			t.branch(&node.BranchNode, dot)
		case *parse.WithNode:
			t.branch(&node.BranchNode, dot)
		case *parse.RangeNode:
			t.loop(node, dot)
		case *parse.BreakNode:
			t.tag("break")
		case *parse.ContinueNode:
			t.tag("continue")
		default:
			t.refuse(node)
		}
	}
}

func (t *translator) action(pipe *parse.PipeNode, dot string) {
	seenBefore := t.seen["Response"]
	t.seen["Response"] = false
	if value := t.pipeline(pipe, dot); len(pipe.Decl) > 0 {
		t.bind(pipe, 0, value)
	} else {
		fmt.Fprintf(&t.out, "{{ show(%s) }}", value)
	}
	t.stopped = t.stopsAtResponse && t.seen["Response"]
	t.seen["Response"] = t.seen["Response"] || seenBefore
}

// bind declares or assigns one of a pipeline's variables.
func (t *translator) bind(pipe *parse.PipeNode, index int, value string) {
	declared := pipe.Decl[index]
	if !pipe.IsAssign {
		t.variables = append(t.variables, variable{declared.Ident[0], t.newName()})
	}
	t.tag("set %s = %s", t.value(declared, root), value)
}

// scope returns what ends the variables that are declared from now on.
func (t *translator) scope() (end func()) {
	count := len(t.variables)
	return func() { t.variables = t.variables[:count] }
}

func (t *translator) block(list *parse.ListNode, dot string) {
	defer t.scope()()
	t.list(list, dot)
}

// branch translates if and with.
func (t *translator) branch(node *parse.BranchNode, dot string) {
	defer t.scope()()
	value, inner := t.pipeline(node.Pipe, dot), dot
	if len(node.Pipe.Decl) > 0 || node.NodeType == parse.NodeWith {
		name := t.newName()
		t.tag("set %s = %s", name, value)
		value = name
	}
	if len(node.Pipe.Decl) > 0 {
		t.bind(node.Pipe, 0, value)
	}
	if node.NodeType == parse.NodeWith {
		inner = value
	}
	t.tag("if %s", value)
	t.block(node.List, inner)
	if node.ElseList != nil {
		t.tag("else")
		t.block(node.ElseList, dot)
	}
	t.tag("endif")
}

// loop goes through a list, or through an object in the order of its keys.
func (t *translator) loop(node *parse.RangeNode, dot string) {
	defer t.scope()()
	over, item := t.newName(), t.newName()
	t.tag("set %s = %s", over, t.pipeline(node.Pipe, dot))
	t.tag("if %s", over)
	t.tag("for item in (%[1]s | dictsort(true) if %[1]s is mapping else range(%[1]s) if %[1]s is number else %[1]s)", over)
	t.tag("set %s = item[1] if %s is mapping else item", item, over)
	if len(node.Pipe.Decl) == 2 {
		t.bind(node.Pipe, 0, fmt.Sprintf("item[0] if %s is mapping else loop.index0", over))
	}
	if count := len(node.Pipe.Decl); count > 0 {
		t.bind(node.Pipe, count-1, item)
	}
	t.block(node.List, item)
	t.tag("endfor")
	if node.ElseList != nil {
		t.tag("else")
		t.block(node.ElseList, dot)
	}
	t.tag("endif")
}

func (t *translator) lookup(name string) (expression string, found bool) {
	for _, v := range slices.Backward(t.variables) {
		if v.name == name {
			return v.expression, true
		}
	}
	return "", false
}

// quote makes a Jinja string. It leaves markers such as <think> as they are, since the runtime looks for them.
func quote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`).Replace(text) + "'"
}
