package chat

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// A chatFormat is how a family of models writes its replies, and above all its tool calls.
type chatFormat struct {
	// knows tells the family's templates by their source, and by what they make of the probe's call, without white space.
	knows func(source, probed string) bool
	// framing is nil where the reasoning is between tags.
	framing framing
	// tags is nil where the template or the vocabulary says which they are.
	tags *tags
	// opens returns the markers that end the content and start the calls.
	opens func(tools []tool) []string
	// markers has all that may be control tokens.
	markers []string
	// header finds the next call: it captures the name, and ends where the arguments start.
	header   func() *regexp.Regexp
	notation grammar.Notation
	// calls matches the calls of a reply.
	calls func(c callSet) *grammar.Expr
	// single is set where a message has room for only one call.
	single bool
	// shortIDs is set where the template demands ids of nine letters and digits.
	shortIDs bool
	// manual is set where the template knows nothing of calls, so that we write them ourselves.
	manual *manual
}

// A framing is how a reply sets its reasoning, its content and its calls apart.
type framing interface {
	// open sets where the reply starts. It returns what must come between the prompt
	// and the prefill for that, and the part of the prefill that is content.
	open(t *Turn, prompt template.Text, r Request, reasoningOff bool) (lead, answered string)
	// reply matches all that the model may say. Content is nil where it may be any text.
	reply(t *Turn, c callSet, content *grammar.Expr) (*grammar.Expr, error)
	// reader returns the first state of a parser.
	reader(t *Turn) func(*Parser) bool
	// closing returns the text that ends the reasoning.
	closing(t *Turn) string
	// markers returns those that the parser must see.
	markers(t *Turn) []string
	// fit changes what the templates would refuse in an assistant's message.
	fit(m *Message)
}

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func fixed(markers ...string) func([]tool) []string { return func([]tool) []string { return markers } }

const (
	callOpen, callClose   = "<tool_call>", "</tool_call>"
	phiOpen, phiClose     = "<|tool_call|>", "<|/tool_call|>"
	gemmaOpen, gemmaClose = "<|tool_call>", "<tool_call|>"
	xmlOpen, xmlClose     = "<function=", "</function>"
	pythonTag             = "<|python_tag|>"
	mistralOpen           = "[TOOL_CALLS]"
	mistralID             = "[CALL_ID]"
	mistralArguments      = "[ARGS]"
)

var jsonHeader = lazyRegexp(`"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:`)

var (
	hermes = &chatFormat{
		knows: writes(`<tool_call>{"name":"probe","arguments":{"key":"value"}}</tool_call>`),
		opens: fixed(callOpen), markers: []string{callOpen, callClose}, header: jsonHeader, calls: hermesCalls,
	}
	qwenXML = &chatFormat{
		knows: writes(`<tool_call><function=probe><parameter=key>value</parameter></function></tool_call>`),
		opens: fixed(callOpen, xmlOpen), markers: []string{callOpen, callClose},
		header: lazyRegexp(`<function=([^>]+)>`), notation: grammar.XML, calls: xmlCalls,
	}
	llama = &chatFormat{
		knows: writes(`<|end_header_id|>{"name":"probe","parameters":{"key":"value"}}`),
		opens: llamaOpens, markers: []string{pythonTag}, header: jsonHeader, calls: llamaCalls, single: true,
	}
	mistralList = &chatFormat{
		knows: writes(`[TOOL_CALLS][{"name":"probe","arguments":{"key":"value"}`),
		opens: fixed(mistralOpen), markers: []string{mistralOpen}, header: jsonHeader,
		calls: listCalls(mistralOpen, ""), shortIDs: true,
	}
	mistral        = newMistral(`[TOOL_CALLS]probe[ARGS]{"key":"value"}`)
	mistralWithIDs = newMistral(`[TOOL_CALLS]probe[CALL_ID]` + probeID + `[ARGS]{"key":"value"}`)
	gemma          = &chatFormat{
		knows: writes(`<|tool_call>call:probe{key:<|"|>value<|"|>}<tool_call|>`),
		opens: fixed(gemmaOpen), markers: []string{gemmaOpen, gemmaClose, grammar.GemmaQuote},
		header: lazyRegexp(`call:([^{]+)(\{)`), notation: grammar.Gemma, calls: gemmaCalls,
	}
	harmony = &chatFormat{
		knows: mentions("<|start|>assistant", harmonyChannel+"final"), framing: channels{},
		tags:  thinkTags, // for inline reasoning only
		opens: fixed(), markers: harmonyMarkers, single: true,
	}

	smolLM2 = &chatFormat{
		knows: func(source, _ string) bool {
			return strings.Contains(source, "named SmolLM") && !strings.Contains(source, thinkTags.open)
		},
		opens: fixed(callOpen), markers: hermes.markers, header: jsonHeader,
		calls: listCalls(callOpen, callClose), manual: &manual{smolLM2Instructions, callOpen, callClose, true, smolLM2AfterResults},
	}
	phi4 = &chatFormat{
		knows: mentions("<|tool|>", "<|/tool|>"),
		opens: fixed(phiOpen), markers: []string{phiOpen, phiClose}, header: jsonHeader,
		calls: listCalls(phiOpen, phiClose), manual: &manual{"", phiOpen, phiClose, true, ""},
	}
	generic = &chatFormat{
		opens: hermes.opens, markers: hermes.markers, header: jsonHeader,
		calls: hermesCalls, manual: &manual{genericInstructions, callOpen, callClose, false, ""},
	}
)

func newMistral(sample string) *chatFormat {
	return &chatFormat{
		knows: writes(sample), opens: fixed(mistralOpen), markers: []string{mistralOpen, mistralID, mistralArguments},
		header: lazyRegexp(`\[TOOL_CALLS\]([^\[]+)(?:\[CALL_ID\]\w*)?\[ARGS\]`), calls: mistralCalls, shortIDs: true,
	}
}

// llamaOpens has no marker to go by: a call is JSON that names a tool.
func llamaOpens(tools []tool) []string {
	opens := []string{pythonTag}
	for _, t := range tools {
		opens = append(opens, `{"name": "`+t.name+`", "parameters"`, `{"type": "function", "name": "`+t.name+`"`)
	}
	return opens
}

// writes knows a template by a part of what it makes of the probe's call.
func writes(sample string) func(source, probed string) bool {
	return func(_, probed string) bool { return strings.Contains(probed, sample) }
}

// mentions knows a template by a source that has all the words.
func mentions(words ...string) func(source, probed string) bool {
	return func(source, _ string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(source, word) })
	}
}

// chooseFormat returns the first that knows the template.
func chooseFormat(source, probed string) *chatFormat {
	probed = strings.Join(strings.Fields(probed), "")
	for _, format := range []*chatFormat{hermes, qwenXML, llama, mistralList, mistral, mistralWithIDs, gemma, harmony, phi4, smolLM2} {
		if format.knows(source, probed) {
			return format
		}
	}
	return generic
}
