package chat

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"mkbundle/runtime/internal/grammar"
)

var published = flag.String("templates", "", "a pattern for files of published templates, which TestCallsGoRound also tries")

func TestEveryFormatHasATemplate(t *testing.T) {
	var chosen []*chatFormat
	for _, source := range templates {
		chosen = append(chosen, mustBuild(t, nil, Options{Template: source}).traits().format)
	}
	for i, format := range chatFormats {
		if !slices.Contains(chosen, format) {
			t.Errorf("no template is of format %d, which has the markers %q", i, format.markers)
		}
	}
}

func sameJSON(a, b string) bool {
	var x, y any
	return json.Unmarshal([]byte(a), &x) == nil && json.Unmarshal([]byte(b), &y) == nil && reflect.DeepEqual(x, y)
}

// What a prompt shows of earlier calls is what the model will imitate, so the grammar must allow it and the parser read it.
func TestCallsGoRound(t *testing.T) {
	sources := maps.Clone(templates)
	for _, name := range []string{"harmony", "gemma", "nemo"} { // these stand-ins write only the probe's call as their models do
		delete(sources, name)
	}
	paths, _ := filepath.Glob(*published)
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sources[path] = string(source)
	}
	for name, source := range sources {
		t.Run(filepath.Base(name), func(t *testing.T) {
			f := withMarkers(t, source, control)
			checkRound(t, f)
			if slices.Contains(paths, name) {
				checkOddHistories(t, f, 300)
			}
		})
	}
}

func checkRound(t *testing.T, f *Formatter) {
	calls := []ToolCall{{"a", "find", `{"exact": true, "filter": {"a": [1.5, null]}, "limit": 2, "text": "é\n2"}`}, {"b", "now", "{}"}}
	if format := f.traits().format; format.single || format == glm4 {
		calls = calls[:1]
	}
	prompt := spelledPrompt(t, f, asking(func(r *Request) {
		r.Messages = append(r.Messages, Message{Role: "assistant", ToolCalls: calls})
	}))
	turn := prepare(t, f, asking(func(r *Request) { required(r); r.Effort = EffortOff }))
	// The calls start at the last marker before the arguments, and end where the grammar has had enough.
	before, start := prompt[:strings.Index(prompt, "1.5")+1], -1
	for _, marker := range turn.format.opens(turn.tools) {
		start = max(start, strings.LastIndex(before, marker))
	}
	if i := strings.LastIndex(before, deepSeekOpen); i >= 0 {
		start = i
	}
	if start < 0 {
		t.Fatalf("no call in %q", prompt)
	}
	var got []ToolCall
	for end := range prompt[start:] {
		if text, allowed := say(turn, prompt[start:start+end]); allowed {
			_, m := read(t, turn, text)
			got = m.ToolCalls
		}
		if len(got) == len(calls) {
			break
		}
	}
	if !slices.EqualFunc(got, calls, func(a, b ToolCall) bool { return a.Name == b.Name && sameJSON(a.Arguments, b.Arguments) }) {
		t.Errorf("%q gives %v", prompt[start:], got)
	}
}

func TestCallsThatWeWriteHaveTheirControlTokens(t *testing.T) {
	for name, marker := range map[string]string{"lfm 2": lfmOpen, "granite 3": graniteOpen, "phi": phiOpen, "deepseek 3": deepSeekSeparator} {
		f := family(t, name)
		id, _ := f.vocabulary.Control(marker)
		messages := []Message{{Role: "user"}, {Role: "assistant", Content: marker, ToolCalls: []ToolCall{{"", "now", `{"a": "` + marker + `"}`}}}}
		prompt := prepare(t, f, Request{Messages: messages}).Prompt
		if others := slices.DeleteFunc(slices.Clone(prompt), func(other int32) bool { return other == id }); len(others) != len(prompt)-1 {
			t.Errorf("%s: want %s once in %v", name, marker, prompt)
		}
	}
}

// A speller makes random values, and writes them in any of the ways that a notation has.
type speller struct {
	*rand.Rand
	python bool
}

func (s speller) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s speller) text() (text string) {
	for range s.IntN(5) {
		text += s.pick("a", "é", "😀", `"`, "'", `\`, "\n", "\x01", " ", ",", "=", ")", "]", "}", "True", "</arg", "<")
	}
	return text
}

func (s speller) quote(text string) string {
	if !s.python {
		return grammar.Quote(text)
	}
	mark := s.pick(`"`, "'")
	return mark + strings.NewReplacer(mark, `\`+mark, `\`, `\\`, "\n", s.pick("\n", `\n`), "\x01", `\u0001`).Replace(text) + mark
}

// value returns one as the notation has it, and as JSON.
func (s speller) value(depth int) (spelled, plain string) {
	switch kind := s.IntN(3 + min(depth, 2)); kind {
	case 0:
		text := s.text()
		return s.quote(text), grammar.Quote(text)
	case 1:
		number := s.pick("0", "-12", "1.5", "2e3", "2E-3")
		return number, number
	case 2:
		word := s.pick("true", "false", "null")
		if s.python {
			return s.pick(word, pythonWords[word]), word
		}
		return word, word
	case 3:
		return s.items(depth, "[%s]", func(int) (string, string) { return "", "" })
	}
	return s.items(depth, "{%s}", func(i int) (string, string) {
		key := fmt.Sprint(s.text(), i)
		return s.quote(key) + ": ", grammar.Quote(key) + ":"
	})
}

func (s speller) items(depth int, brackets string, key func(int) (spelled, plain string)) (spelled, plain string) {
	var spelledItems, plainItems []string
	for i := range s.IntN(4) {
		spelledKey, plainKey := key(i)
		spelled, plain := s.value(depth - 1)
		spelledItems, plainItems = append(spelledItems, spelledKey+spelled), append(plainItems, plainKey+plain)
	}
	return fmt.Sprintf(brackets, strings.Join(spelledItems, s.pick(",", ", "))), fmt.Sprintf(brackets, strings.Join(plainItems, ","))
}

// openCalls are what comes before and after the arguments of a tool that takes any.
var openCalls = map[string][2]string{
	"lfm 2":   {lfmOpen + "[any(", ")]" + lfmClose},
	"glm 4.5": {callOpen + "any", callClose},
}

func openTurn(t testing.TB, name string) *Turn {
	return prepare(t, family(t, name), asking(func(r *Request) {
		r.Tools = []byte(`[{"function": {"name": "any", "parameters": {"type": "object"}}}]`)
	}))
}

func TestRandomArgumentsKeepTheirValues(t *testing.T) {
	for name, around := range openCalls {
		turn := openTurn(t, name)
		s := speller{rand.New(rand.NewPCG(1, 2)), turn.format.notation == grammar.Python}
		for range 200 {
			var arguments, members []string
			for i := range s.IntN(4) {
				key := fmt.Sprint(s.pick("a", "é-", "None"), i)
				spelled, plain := s.value(3)
				if members = append(members, grammar.Quote(key)+":"+plain); s.python {
					arguments = append(arguments, s.pick(key, s.quote(key))+"="+spelled)
					continue
				}
				if plain[0] == '"' { // the x keeps a string from spelling another value
					spelled = "x" + s.text()
					members[i] = grammar.Quote(key) + ":" + grammar.Quote(spelled)
				}
				arguments = append(arguments, "<arg_key>"+key+"</arg_key>"+s.pick("", "\n")+"<arg_value>"+spelled+"</arg_value>")
			}
			separator := map[bool]string{true: ", ", false: "\n"}[s.python]
			reply, want := around[0]+strings.Join(arguments, separator)+around[1], "{"+strings.Join(members, ",")+"}"
			text, allowed := say(turn, reply)
			if _, m := readSplit(t, turn, text); !allowed || len(m.ToolCalls) != 1 || !sameJSON(m.ToolCalls[0].Arguments, want) {
				t.Fatalf("%q is allowed: %v, and gives %+v; want %s", reply, allowed, m.ToolCalls, want)
			}
			if !s.python {
				continue
			}
			written := lfmOpen + "[" + writePython(ToolCall{Name: "any", Arguments: want}).String() + "]"
			if _, m := read(t, turn, written); !sameJSON(m.ToolCalls[0].Arguments, want) {
				t.Fatalf("%s is written as %q", want, written)
			}
		}
	}
}

// FuzzArguments starts within a call, where FuzzParser seldom gets.
func FuzzArguments(f *testing.F) {
	f.Add(`a='\'\x41\d"', "b c"=[True, {"d": None}]`)
	f.Add("\n<arg_key>a</arg_key><arg_value>{\"b\": \"</arg_value>\"}</arg_value>")
	turns := map[string]*Turn{}
	for name := range openCalls {
		turns[name] = openTurn(f, name)
	}
	f.Fuzz(func(t *testing.T, arguments string) {
		if !utf8.ValidString(arguments) || len(arguments) > 200 {
			return
		}
		for name, around := range openCalls {
			checkAnyReply(t, turns[name], around[0]+arguments+around[1])
		}
	})
}
