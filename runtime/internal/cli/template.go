package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"mkbundle/runtime/internal/chat"
)

// templateOptions say how messages become a prompt.
type templateOptions struct {
	source    textSource
	variables json.RawMessage
}

func (o *templateOptions) define(g *flagGroup) {
	g.Func(g.spelled("--chat-template"), "use the Jinja template `TEXT`, or chatml, instead of the model's own", o.setSource)
	g.Func(g.spelled("--chat-template-file"), "read that template from `FILE`", o.source.setFile)
	g.Func(g.spelled("--chat-template-kwargs"), "give the template the variables of a `JSON` object", o.setVariables)
}

func (o *templateOptions) setSource(text string) error {
	// llama.cpp takes many more names here, which as templates would render as themselves.
	if text != "" && text != "chatml" && !strings.Contains(text, "{{") && !strings.Contains(text, "{%") {
		return errors.New("want chatml or the Jinja source of a template; --chat-template-file reads one from a file")
	}
	return o.source.setText(text)
}

func (o *templateOptions) setVariables(text string) error {
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &object); err != nil || object == nil {
		return errors.New(`want a JSON object, such as '{"enable_thinking": false}'`)
	}
	o.variables = json.RawMessage(text)
	return nil
}

// read returns the options of a formatter.
func (o *templateOptions) read(ctx context.Context, stdin io.Reader) (chat.Options, error) {
	source, err := o.source.read(ctx, stdin)
	if err == nil && o.source.isFile && source == "" {
		err = fmt.Errorf("the chat template %q is empty", o.source.value)
	}
	return chat.Options{Template: source, Variables: o.variables}, err
}
