package chat

import (
	"regexp"
	"strings"
	"sync"

	"mkbundle/runtime/internal/grammar"
)

// A dialect is how a family of models writes tool calls.
type dialect struct {
	// sample is what the family's templates write for the probe's call, without white space.
	sample string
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
	hermes = &dialect{
		sample: `<tool_call>{"name":"probe","arguments":{"key":"value"}}</tool_call>`,
		opens:  fixed(callOpen), markers: []string{callOpen, callClose}, header: jsonHeader, calls: hermesCalls,
	}
	qwenXML = &dialect{
		sample: `<tool_call><function=probe><parameter=key>value</parameter></function></tool_call>`,
		opens:  fixed(callOpen, xmlOpen), markers: []string{callOpen, callClose},
		header: lazyRegexp(`<function=([^>]+)>`), notation: grammar.XML, calls: xmlCalls,
	}
	llama = &dialect{
		sample: `<|end_header_id|>{"name":"probe","parameters":{"key":"value"}}`,
		opens:  llamaOpens, markers: []string{pythonTag}, header: jsonHeader, calls: llamaCalls, single: true,
	}
	mistralList = &dialect{
		sample: `[TOOL_CALLS][{"name":"probe","arguments":{"key":"value"}`,
		opens:  fixed(mistralOpen), markers: []string{mistralOpen}, header: jsonHeader,
		calls: listCalls(mistralOpen, ""), shortIDs: true,
	}
	mistral        = newMistral(`[TOOL_CALLS]probe[ARGS]{"key":"value"}`)
	mistralWithIDs = newMistral(`[TOOL_CALLS]probe[CALL_ID]` + probeID + `[ARGS]{"key":"value"}`)
	gemma          = &dialect{
		sample: `<|tool_call>call:probe{key:<|"|>value<|"|>}<tool_call|>`,
		opens:  fixed(gemmaOpen), markers: []string{gemmaOpen, gemmaClose, grammar.GemmaQuote},
		header: lazyRegexp(`call:([^{]+)(\{)`), notation: grammar.Gemma, calls: gemmaCalls,
	}
	// Harmony's calls are messages, which harmony.go handles.
	harmony = &dialect{markers: harmonyMarkers, single: true}

	smolLM2 = &dialect{
		opens: fixed(callOpen), markers: hermes.markers, header: jsonHeader,
		calls: listCalls(callOpen, callClose), manual: &manual{smolLM2Instructions, callOpen, callClose, true, smolLM2AfterResults},
	}
	phi4 = &dialect{
		opens: fixed(phiOpen), markers: []string{phiOpen, phiClose}, header: jsonHeader,
		calls: listCalls(phiOpen, phiClose), manual: &manual{"", phiOpen, phiClose, true, ""},
	}
	generic = &dialect{
		opens: hermes.opens, markers: hermes.markers, header: jsonHeader,
		calls: hermesCalls, manual: &manual{genericInstructions, callOpen, callClose, false, ""},
	}
)

func newMistral(sample string) *dialect {
	return &dialect{
		sample: sample, opens: fixed(mistralOpen), markers: []string{mistralOpen, mistralID, mistralArguments},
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

// chooseDialect goes by how the template writes a call, or failing that by its source.
func chooseDialect(source, probed string) *dialect {
	probed = strings.Join(strings.Fields(probed), "")
	for _, d := range []*dialect{hermes, qwenXML, llama, mistralList, mistral, mistralWithIDs, gemma} {
		if strings.Contains(probed, d.sample) {
			return d
		}
	}
	switch {
	case strings.Contains(source, "<|start|>assistant") && strings.Contains(source, harmonyChannel+"final"):
		return harmony
	case strings.Contains(source, "<|tool|>") && strings.Contains(source, "<|/tool|>"):
		return phi4
	case strings.Contains(source, "named SmolLM") && !strings.Contains(source, "<think>"):
		return smolLM2
	}
	return generic
}

// Tags enclose a model's reasoning, at the start of its reply.
type tags struct {
	open, close string
	gap         string   // between close and the content
	markers     []string // all that may be control tokens
}

var thinkTags = &tags{"<think>", "</think>", "\n\n", []string{"<think>", "</think>"}}

var reasoningTags = []*tags{
	{"<|channel>thought", "<channel|>", "", []string{"<|channel>", "<channel|>"}},
	{"[THINK]", "[/THINK]", "", []string{"[THINK]", "[/THINK]"}},
	thinkTags,
}

// chooseTags returns those that the template mentions, or else those that the model has tokens for, or nil.
func chooseTags(source string, v *grammar.Vocabulary) *tags {
	for _, t := range reasoningTags {
		if strings.Contains(source, t.close) || strings.Contains(source, t.open) {
			return t
		}
	}
	for _, t := range reasoningTags {
		if _, ok := v.Token(t.close); ok {
			return t
		}
	}
	return nil
}
