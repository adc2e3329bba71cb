package flags

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/chat"
)

// templateOptions say how messages become a prompt, and what the reply may be.
type templateOptions struct {
	source            Text
	variables         json.RawMessage
	reasoning, effort string
	budget            int
	placement         chat.ReasoningFormat
	format            formatOptions
}

func (o *templateOptions) define(g *flagGroup) {
	g.Func(g.spelled("--chat-template"), "use the Jinja template `TEXT`, or chatml, instead of the model's own", o.setSource)
	g.Func(g.spelled("--chat-template-file"), "read that template from `FILE`", o.source.setFile)
	g.Func(g.spelled("--chat-template-kwargs"), "give the template the variables of a `JSON` object", o.setVariables)
	g.Func(g.spelled("-rea --reasoning"), "turn reasoning `on` or off (default: auto, which leaves it to the template)", o.setReasoning)
	g.BoolFunc(g.spelled("--nothink"), "the same as --reasoning off", o.setNoThink)
	g.StringVar(&o.effort, g.spelled("--reasoning-effort"), "", "ask for reasoning of `LEVEL`, such as low, medium or high")
	g.integer(&o.budget, "--reasoning-budget", -1, -1, unbounded, "close the reasoning after `N` tokens; -1 sets no limit")
	g.Func(g.spelled("--reasoning-format"), "with `none`, leave reasoning in the answer, between its tags (default: auto, which takes it apart)", o.setPlacement)
}

func (o *templateOptions) setReasoning(text string) error {
	switch strings.ToLower(text) {
	case "on", "true", "1":
		o.reasoning = chat.EffortOn
	case "off", "false", "0":
		o.reasoning = chat.EffortOff
	case "auto":
		o.reasoning = ""
	default:
		return errors.New("want on, off or auto")
	}
	return nil
}

func (o *templateOptions) setNoThink(text string) error {
	off, err := strconv.ParseBool(text)
	if o.reasoning = ""; off {
		o.reasoning = chat.EffortOff
	}
	return err
}

func (o *templateOptions) setPlacement(text string) (err error) {
	o.placement, err = chat.ParseReasoningFormat(text)
	return err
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
	const want = `want a JSON object, such as '{"enable_thinking": false}'`
	if err := textfile.CheckJSON([]byte(text)); err != nil {
		return fmt.Errorf("%w; %s", err, want)
	} else if json.Unmarshal([]byte(text), &object) != nil || object == nil {
		return errors.New(want)
	}
	o.variables = json.RawMessage(text)
	return nil
}

// read returns the options of a formatter.
func (o *templateOptions) read(ctx context.Context, from Files) (chat.Options, error) {
	source, err := o.source.Read(ctx, from)
	if err == nil && o.source.isFile && source == "" {
		err = fmt.Errorf("the chat template %q is empty", o.source.value)
	}
	if err != nil {
		return chat.Options{}, err
	}
	options := chat.Options{
		Template: source, Variables: o.variables,
		Effort: cmp.Or(o.effort, o.reasoning), ReasoningBudget: o.budget, ReasoningFormat: o.placement,
	}
	if o.reasoning == chat.EffortOff || o.budget == 0 {
		options.Effort = chat.EffortOff
	}
	options.Format, err = o.format.read(ctx, from)
	return options, err
}
