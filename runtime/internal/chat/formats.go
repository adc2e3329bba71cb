package chat

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"mkbundle/runtime/internal/grammar"
)

// A chatFormat is how a family of models writes its replies, and above all its tool calls.
type chatFormat struct {
	knows recognizer
	// framing is nil where the reasoning is between tags.
	framing framing
	// tags is nil where the template or the vocabulary says which they are.
	tags *tags

	// opens returns the markers that end the content and start the calls.
	opens func(tools []tool) []string
	// starts, if set, returns those that do so only where the content would begin.
	starts func(tools []tool) []string
	// markers has all that may be control tokens.
	markers []string
	// header finds the next call: it captures the name, and ends where the arguments start.
	header   func() *regexp.Regexp
	notation grammar.Notation
	// end follows the arguments, in a notation that has no brackets around them.
	end string
	// calls matches the calls of a reply.
	calls func(c callSet) *grammar.Expr
	// single is set where a message has room for only one call.
	single bool
	// shortIDs is set where the template demands ids of nine letters and digits.
	shortIDs bool

	// describe is set where the template does not show the tools. It adds them, as JSON, to the system message.
	describe func(system *Message, tools string)
	// rewrite is set where the template does not show calls. It turns them into what it does show.
	rewrite func([]Message) []Message
}

const (
	callOpen, callClose         = "<tool_call>", "</tool_call>"
	phiOpen, phiClose           = "<|tool_call|>", "<|/tool_call|>"
	gemmaOpen, gemmaClose       = "<|tool_call>", "<tool_call|>"
	xmlOpen, xmlClose           = "<function=", "</function>"
	lfmOpen, lfmClose           = "<|tool_call_start|>", "<|tool_call_end|>"
	apertusOpen, apertusClose   = "<|tools_prefix|>", "<|tools_suffix|>"
	nemotronOpen, nemotronClose = "<TOOLCALL>", "</TOOLCALL>"
	graniteOpen                 = "<|tool_call|>"
	pythonTag                   = "<|python_tag|>"
	mistralOpen                 = "[TOOL_CALLS]"
	mistralID                   = "[CALL_ID]"
	mistralArguments            = "[ARGS]"
)

// chatFormats is in the order in which they are tried: a template that writes calls says most.
var chatFormats = []*chatFormat{
	hermes, qwenXML, llama, mistralList, mistral, mistralWithIDs, gemma, glm45, apertus, nemotron, lfm25,
	smolLM3, granite3, lfm2, glm4,
	harmony, deepSeek3, deepSeek31, phi4, smolLM2,
}

var (
	jsonHeader   = lazyRegexp(`"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:`)
	pythonHeader = lazyRegexp(`([\w.:/-]+)(\()`)
)

// The templates of these show tools, calls and results.
var (
	hermes = &chatFormat{
		knows: writes(`<tool_call>{"name":"probe","arguments":{"key":"value"}}</tool_call>`),
		opens: fixed(callOpen), markers: []string{callOpen, callClose}, header: jsonHeader, calls: hermesCalls,
	}
	qwenXML = &chatFormat{
		knows: writes(`<tool_call><function=probe><parameter=key>value</parameter></function></tool_call>`),
		opens: fixed(callOpen, xmlOpen), markers: []string{callOpen, callClose},
		header: lazyRegexp(`<function=([^>]+)>`), notation: grammar.XML, end: xmlClose, calls: xmlCalls,
	}
	llama = &chatFormat{
		knows: writes(`<|end_header_id|>{"name":"probe","parameters":{"key":"value"}}`),
		opens: llamaOpens, markers: []string{pythonTag}, header: jsonHeader, calls: llamaCalls, single: true,
	}
	mistralList = &chatFormat{
		knows: writes(`[TOOL_CALLS][{"name":"probe","arguments":{"key":"value"}`),
		opens: fixed(mistralOpen), markers: []string{mistralOpen}, header: jsonHeader,
		calls: listCalls(namedCall, "", mistralOpen), shortIDs: true,
	}
	mistral        = newMistral(`[TOOL_CALLS]probe[ARGS]{"key":"value"}`)
	mistralWithIDs = newMistral(`[TOOL_CALLS]probe[CALL_ID]` + probeID + `[ARGS]{"key":"value"}`)
	gemma          = &chatFormat{
		knows: writes(`<|tool_call>call:probe{key:<|"|>value<|"|>}<tool_call|>`),
		opens: fixed(gemmaOpen), markers: []string{gemmaOpen, gemmaClose, grammar.GemmaQuote},
		header: lazyRegexp(`call:([^{]+)(\{)`), notation: grammar.Gemma, calls: gemmaCalls,
	}
	glm45 = &chatFormat{
		knows: writes(`<tool_call>probe<arg_key>key</arg_key><arg_value>value</arg_value></tool_call>`),
		opens: fixed(callOpen), markers: glm45Markers(),
		header: lazyRegexp(`<tool_call>([^<\n]+)([<\n])`), notation: grammar.GLM, end: callClose, calls: glm45Calls,
	}
	apertus = &chatFormat{
		knows: writes(`<|tools_prefix|>[{"probe":{"key":"value"}}]`),
		opens: fixed(apertusOpen), markers: []string{apertusOpen, apertusClose},
		header: lazyRegexp(`\{\s*"([^"]+)":`), calls: listCalls(keyedCall, apertusClose, apertusOpen),
	}
	nemotron = &chatFormat{
		knows: writes(`<TOOLCALL>[{"name":"probe","arguments":{"key":"value"}}]`),
		opens: fixed(nemotronOpen), markers: []string{nemotronOpen, nemotronClose}, header: jsonHeader,
		calls: listCalls(namedCall, nemotronClose, nemotronOpen),
	}
	lfm25 = &chatFormat{
		knows: writes(`<|tool_call_start|>[probe(key=`),
		opens: fixed(lfmOpen), markers: []string{lfmOpen, lfmClose},
		header: pythonHeader, notation: grammar.Python, calls: listCalls(pythonCall, lfmClose, lfmOpen),
	}
	harmony = &chatFormat{
		knows: mentions("<|start|>assistant", harmonyChannel+"final"), framing: channels{},
		tags:  thinkTags, // for inline reasoning only
		opens: fixed(), markers: harmonyMarkers, single: true,
	}
)

// The templates of these show tools, and leave it to the client to write calls as text.
var (
	smolLM3 = &chatFormat{
		knows: writes(`<tool_call>{"name":<function-name>,"arguments":<args-json-object>}</tool_call>`),
		opens: hermes.opens, markers: hermes.markers, header: jsonHeader, calls: hermesCalls, rewrite: hermesWriter.inContent,
	}
	granite3 = &chatFormat{
		knows: writes("<|start_of_role|>available_tools", "<|start_of_role|>tools"),
		// These models often spell their marker as Hermes does.
		opens: fixed(graniteOpen, callOpen), markers: []string{graniteOpen}, header: jsonHeader,
		calls: listCalls(namedCall, "", graniteOpen, callOpen), rewrite: listWriter(writeNamed, graniteOpen, "").inContent,
	}
	lfm2 = &chatFormat{
		knows: writes("Listoftools:[", "<|tool_list_start|>["),
		opens: lfm25.opens, markers: lfm25.markers, header: pythonHeader, notation: grammar.Python, calls: lfm25.calls,
		rewrite: listWriter(writePython, lfmOpen, lfmClose).inContent,
	}
	glm4 = &chatFormat{
		knows: func(source, probed string) bool {
			return probed != "" && mentions(glmObservation, "metadata")(source, probed)
		},
		opens: fixed(glmAssistant), starts: glm4Starts, markers: []string{glmAssistant, glmObservation},
		header: lazyRegexp(`([\w.:/-]+) ?\n(\{)`), calls: glm4Calls, rewrite: glm4History,
	}
)

// The templates of these do not show tools.
var (
	// DeepSeek's write calls, but only from a form that no client sends, or only once.
	deepSeek3 = &chatFormat{
		knows: mentions(deepSeekOpen, "```json"), opens: fixed(deepSeekStem), markers: deepSeekMarkers,
		header: lazyRegexp(deepSeekSeparator + "([^\n]+)\n```json\n"), calls: deepSeek3Call.calls,
		describe: deepSeek3Call.describe, rewrite: deepSeek3Call.writer().inContent,
	}
	deepSeek31 = &chatFormat{
		knows: mentions(deepSeekOpen), opens: fixed(deepSeekStem), markers: deepSeekMarkers,
		header: lazyRegexp(deepSeekCallOpen + "([^<]+)" + deepSeekSeparator), calls: deepSeek31Call.calls,
		describe: deepSeek31Call.describe, rewrite: deepSeek31Call.writer().inContent,
	}
	phi4 = &chatFormat{
		knows: mentions("<|tool|>", "<|/tool|>"),
		opens: fixed(phiOpen), markers: []string{phiOpen, phiClose}, header: jsonHeader, calls: listCalls(namedCall, phiClose, phiOpen),
		describe: describeInField, rewrite: listWriter(writeNamed, phiOpen, phiClose).asDialogue(""),
	}
	smolLM2 = &chatFormat{
		knows: func(source, _ string) bool {
			return strings.Contains(source, "named SmolLM") && !strings.Contains(source, thinkTags.open)
		},
		opens: hermes.opens, markers: hermes.markers, header: jsonHeader, calls: listCalls(namedCall, callClose, callOpen),
		describe: instruct(smolLM2Instructions), rewrite: listWriter(writeNamed, callOpen, callClose).asDialogue(smolLM2AfterResults),
	}
	generic = &chatFormat{
		opens: hermes.opens, markers: hermes.markers, header: jsonHeader, calls: hermesCalls,
		describe: instruct(genericInstructions), rewrite: hermesWriter.asDialogue(""),
	}
)

func newMistral(sample string) *chatFormat {
	return &chatFormat{
		knows: writes(sample), opens: fixed(mistralOpen), markers: []string{mistralOpen, mistralID, mistralArguments},
		header: lazyRegexp(`\[TOOL_CALLS\]([^\[]+)(?:\[CALL_ID\]\w*)?\[ARGS\]`), calls: mistralCalls, shortIDs: true,
	}
}

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func fixed(markers ...string) func([]tool) []string { return func([]tool) []string { return markers } }

// llamaOpens has no marker to go by: a call is JSON that names a tool.
func llamaOpens(tools []tool) []string {
	opens := []string{pythonTag}
	for _, t := range tools {
		opens = append(opens, `{"name": "`+t.name+`", "parameters"`, `{"type": "function", "name": "`+t.name+`"`)
	}
	return opens
}

// A recognizer tells a family's templates by their source, and by what they make of the
// probe's tool and call. That has no white space, and is empty if it does not show the tool.
type recognizer func(source, probed string) bool

// writes knows the templates that write any of the samples.
func writes(samples ...string) recognizer {
	return func(_, probed string) bool {
		return slices.ContainsFunc(samples, func(sample string) bool { return strings.Contains(probed, sample) })
	}
}

// mentions knows the templates whose source has all the words.
func mentions(words ...string) recognizer {
	return func(source, _ string) bool { return containsAll(source, words) }
}

func containsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func chooseFormat(source, probed string) *chatFormat {
	probed = strings.Join(strings.Fields(probed), "")
	for _, format := range chatFormats {
		if format.knows(source, probed) {
			return format
		}
	}
	return generic
}
