package tui

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"mkbundle/internal/suggest"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/tui/style"
)

type command struct {
	// argument is in brackets if it may be left out.
	name, argument, summary string
	run                     func(c *Chat, ctx context.Context, argument string) error
}

const fileArgument, textArgument = "FILE", "[TEXT]"

// commands returns every command, in the order of /help.
func commands() []command {
	return []command{
		{"/help", "", "list the commands and keys", (*Chat).help},
		{"/clear", "", "start again, with the same system prompt", (*Chat).clear},
		{"/undo", "", "take back the last turn, or a /clear, /read or /image", (*Chat).undo},
		{"/regen", "", "replace the last reply with another", (*Chat).regenerate},
		{"/edit", textArgument, "change the last message, and have it answered anew", (*Chat).edit},
		{"/copy", "", "put the last reply on the clipboard", (*Chat).copyReply},
		{"/system", textArgument, `show or set the system prompt; "" removes it`, (*Chat).system},
		{"/set", "[NAME VALUE]", "show or change the settings, such as temp", (*Chat).set},
		{"/model", "[NAME]", "list the models, or go on with another", (*Chat).model},
		{"/context", "", "say how full the context is", (*Chat).context},
		{"/stats", "", "say how fast the last reply was", (*Chat).stats},
		{"/read", fileArgument, "add a text file to the next message", (*Chat).read},
		{"/image", fileArgument, "add an image to the next message", (*Chat).image},
		{"/save", fileArgument, "write the conversation to a file", (*Chat).save},
		{"/load", fileArgument, "go on with a saved conversation", (*Chat).load},
		{"/push", "", "mark this point in the conversation", (*Chat).push},
		{"/pop", "", "go back to the last mark", (*Chat).pop},
		{"/exit", "", "leave", func(*Chat, context.Context, string) error { return errExit }},
	}
}

var (
	errExit    = errors.New("the user left")
	errNoTurns = errors.New("there is no reply yet")
)

// A path such as /usr/bin, or Qwen's /no_think, begins a message.
var commandLine = regexp.MustCompile(`(?s)^(/[a-zA-Z]*|/\?)(?:\s(.*))?$`)

// command runs a text if it is a command.
func (c *Chat) command(ctx context.Context, text string) (isCommand bool, err error) {
	match := commandLine.FindStringSubmatch(text)
	if match == nil {
		return false, nil
	}
	name, argument := strings.ToLower(match[1]), strings.TrimSpace(match[2])
	if usual, ok := map[string]string{"/": "/help", "/?": "/help", "/bye": "/exit", "/quit": "/exit", "/upload": "/read"}[name]; ok {
		name = usual
	}
	command, found := commandNamed(name)
	if strings.EqualFold(match[1], "/upload") && c.Formatter.Sees() {
		command.run = (*Chat).upload
	}
	switch {
	case !found && !c.Interactive, strings.Contains(text, "\n") && command.argument != textArgument: // such as a paste
		return false, nil
	case !found:
		if guess := suggest.Closest(name, commandNames()); guess != "" {
			return true, fmt.Errorf("there is no command %s; did you mean %s?", name, guess)
		}
		return true, fmt.Errorf(`there is no command %s; /help lists them, and """ around a message sends it as it is`, name)
	case argument != "" && command.argument == "":
		return true, fmt.Errorf("%s takes nothing after it", name)
	case argument == "" && command.argument == fileArgument:
		return true, fmt.Errorf("%s needs the name of a file", name)
	case command.argument == fileArgument:
		argument = typedPath(argument)
	}
	return true, command.run(c, ctx, argument)
}

func commandNamed(name string) (command, bool) {
	if i := slices.Index(commandNames(), name); i >= 0 {
		return commands()[i], true
	}
	return command{}, false
}

func commandNames() (names []string) {
	for _, command := range commands() {
		names = append(names, command.name)
	}
	return names
}

// list writes a term and its meaning to Notes.
func (c *Chat) list(term, meaning string) {
	fmt.Fprintf(c.Notes, "  %s %s\n", styleFor(c.Notes, style.Cyan).Apply(fmt.Sprintf("%-19s", term)), Line(meaning))
}

func (c *Chat) help(context.Context, string) error {
	for _, command := range commands() {
		c.list(command.name+" "+command.argument, command.summary)
	}
	fmt.Fprintln(c.Notes)
	c.list(`""" or Alt-Enter`, "write several lines; a paste is one message")
	c.list("Tab", "complete a command, a setting or a file name")
	c.list("Up, Down", "recall earlier messages")
	c.list("Ctrl-C, Ctrl-D", "stop a reply; leave")
	return nil
}

func (c *Chat) clear(context.Context, string) error {
	if len(c.now.turns) > 0 {
		c.cleared = c.now
	}
	c.now, c.attached, c.Pictures = conversation{system: c.now.system}, "", nil
	c.notef("The conversation is empty.")
	return nil
}

func (c *Chat) undo(context.Context, string) error {
	switch {
	case c.attached != "" || c.Pictures != nil:
		c.attached, c.Pictures = "", nil
		c.notef("The next message goes without files.")
	case len(c.now.turns) == 0 && len(c.cleared.turns) > 0:
		c.cleared.system = c.now.system
		c.now, c.cleared = c.cleared, conversation{}
		c.notef("Took back /clear; the conversation has %s again.", Count(len(c.now.turns), "turn"))
	case len(c.now.turns) == 0:
		return errNoTurns
	default:
		message := c.now.turns[len(c.now.turns)-1].message.Content
		c.now = c.now.withoutLast()
		c.notef("Took back %.60q and its reply.", message)
	}
	return nil
}

func (c *Chat) regenerate(ctx context.Context, _ string) error {
	if len(c.now.turns) == 0 {
		return errNoTurns
	}
	// The same seed would give the same reply.
	c.regenerated++
	request := c.Request
	request.Sampling = request.Sampling.ForChoice(c.regenerated)
	return c.turn(ctx, c.now.withoutLast(), c.now.turns[len(c.now.turns)-1].message, request)
}

func (c *Chat) system(_ context.Context, text string) error {
	switch {
	case text == `""`:
		c.now.system = ""
		c.notef("The system prompt is removed.")
	case text != "":
		c.now.system = unquote(text)
		c.notef("The system prompt is set.")
	case c.now.system == "":
		c.notef("There is no system prompt, so the model's default applies.")
	default:
		fmt.Fprintln(c.Notes, safe(c.now.system))
	}
	return nil
}

func (c *Chat) context(context.Context, string) error {
	next, err := c.prepare(c.now, c.now.forgotten, c.next(c.attached))
	if err != nil {
		return err
	}
	used, size := len(next.Prompt), c.Engine.Context()
	line := fmt.Sprintf("%d of %d tokens (%d%%) hold %s", used, size, 100*used/size, Count(len(c.now.turns)-c.now.forgotten, "turn"))
	if c.now.forgotten > 0 {
		line += "; the model has forgotten " + Count(c.now.forgotten, "older one")
	}
	c.notef("%s.", line)
	return nil
}

func (c *Chat) stats(context.Context, string) error {
	if c.last == (engine.Timings{}) {
		return errNoTurns
	}
	c.notef("%s", describe(c.last))
	return nil
}

func describe(t engine.Timings) string {
	rate := func(tokens int, taken time.Duration) string {
		if tokens <= 0 || taken <= 0 {
			return ""
		}
		return fmt.Sprintf(" at %.1f/s", float64(tokens)/taken.Seconds())
	}
	// The first token's time counts as the prompt's.
	return fmt.Sprintf("%d tokens from the cache, %d read%s, %d written%s",
		t.Cached, t.Prompt, rate(t.Prompt, t.PromptTime), t.Generated, rate(t.Generated-1, t.GenerateTime))
}

func (c *Chat) read(ctx context.Context, path string) error {
	text, err := c.ReadFile(ctx, path)
	if err != nil {
		return err
	}
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	attached := fmt.Sprintf("%s%s:\n%s\n%s\n%[3]s\n\n", c.attached, filepath.Base(path), fence, text)
	if _, _, err := c.fit(c.now, c.next(attached)); err != nil {
		return fmt.Errorf("with %s, %w", path, err)
	}
	c.attached = attached
	c.notef("%s (%s) goes with your next message.", path, units.Bytes(len(text)))
	return nil
}

func (c *Chat) push(context.Context, string) error {
	c.pushed = append(c.pushed, c.now)
	c.notef("Marked after %s; /pop comes back here.", Count(len(c.now.turns), "turn"))
	return nil
}

func (c *Chat) pop(context.Context, string) error {
	if len(c.pushed) == 0 {
		return errors.New("there is no mark; /push makes one")
	}
	last := len(c.pushed) - 1
	c.now, c.pushed = c.pushed[last], c.pushed[:last]
	c.notef("Back at the mark, after %s.", Count(len(c.now.turns), "turn"))
	return nil
}
