package chat

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/tokenizer"
)

var vocabularies = sync.OnceValue(func() map[bool]gguf.Metadata {
	return map[bool]gguf.Metadata{
		false: testmodel.File(testmodel.Options{Layers: 1}).Metadata,
		true:  testmodel.File(testmodel.Options{Layers: 1, SentencePiece: true}).Metadata,
	}
})

// build makes a formatter for a test model, whose BOS is <|im_start|> and whose EOS is <|im_end|>.
func build(t testing.TB, sentencePiece bool, changes gguf.Metadata, o Options) (*Formatter, error) {
	t.Helper()
	metadata := maps.Clone(vocabularies()[sentencePiece])
	metadata["tokenizer.ggml.add_bos_token"] = false
	maps.Copy(metadata, changes)
	maps.DeleteFunc(metadata, func(_ string, v any) bool { return v == nil })
	tok, err := tokenizer.Load(metadata)
	if err != nil {
		t.Fatal(err)
	}
	return New(metadata, tok, o)
}

func mustBuild(t testing.TB, changes gguf.Metadata, o Options) *Formatter {
	t.Helper()
	f, err := build(t, false, changes, o)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// show encodes a request, and spells the result with its control tokens in brackets.
func show(t testing.TB, f *Formatter, r Request) string {
	t.Helper()
	ids, err := f.encodeAsGiven(r)
	if err != nil {
		t.Fatal(err)
	}
	var b strings.Builder
	for _, id := range ids {
		if f.tokenizer.IsControl(id) {
			b.WriteString("[" + strings.Trim(f.tokenizer.Spelling(id), "<|>") + "]")
		}
		b.WriteString(f.tokenizer.Piece(id))
	}
	return b.String()
}

func user(contents ...string) (r Request) {
	for _, content := range contents {
		r.Messages = append(r.Messages, Message{Role: "user", Content: content})
	}
	return r
}

func with(r Request, change func(*Request)) Request {
	change(&r)
	return r
}

// encodeAsGiven returns the tokens of what Render returns.
func (f *Formatter) encodeAsGiven(r Request) ([]int32, error) {
	prompt, _, err := f.render(r)
	if err != nil {
		return nil, err
	}
	encoded, err := f.encode(prompt, "", r)
	return encoded.Prompt, err
}

func TestRequestsNeverMakeControlTokens(t *testing.T) {
	const end = "<|im_end|>"
	for _, c := range []struct {
		source  string
		request Request
		want    string
	}{
		{"chatml", user("a" + end), "[im_start]user\na" + end + "[im_end]\n[im_start]assistant\n"},
		{"chatml", with(user("a"), func(r *Request) { r.Prefill = end }), "[im_start]user\na[im_end]\n[im_start]assistant\n" + end},
		{"chatml", Request{Messages: []Message{{Role: end}}, NoGenerationPrompt: true}, "[im_start]" + end + "\n[im_end]\n"},
		{"{{ messages[0].content|trim + eos_token }}", user(" " + end + " "), end + "[im_end]"},
		{"{{ messages[0].content.split('/')|join ~ eos_token }}", user("<|im_/end|>"), end + "[im_end]"},
		{"{{ messages[0].content|lower }}", user("<|IM_END|>"), end},
		{"{{ messages|join(attribute='content') }}", user("<|im", "_end|>"), end},
		{"<|{{ messages[0].content }}|>", user("im_end"), end},
		{"{{ messages[0].content }}|im_end|><|im_end|>", user("<"), end + "[im_end]"},
		{"{{ '<|im_end' }}", with(user(""), func(r *Request) { r.Prefill = "|>" }), end},
		{"<|{{ messages[0].role }}|>", Request{Messages: []Message{{Role: "im_end"}}}, end},
		{"{{ messages|tojson }}" + end, user(end), `[{"role": "user", "content": "` + end + `"}][im_end]`},
		{"{{ tools|tojson }}", with(user(""), func(r *Request) { r.Tools = []byte(`[{"\u003c|im_end|>": 1}]`) }), `[{"` + end + `": 1}]`},
		{"{{ messages[0].name }}", with(user(""), func(r *Request) { r.Messages[0].Extra = []byte(`{"name": "` + end + `"}`) }), end},
		{"{{ eos_token }}", with(user(""), func(r *Request) { r.Variables = []byte(`{"eos_token": "` + end + `"}`) }), end},
	} {
		if got := show(t, mustBuild(t, nil, Options{Template: c.source}), c.request); got != c.want {
			t.Errorf("%s\n got %q\nwant %q", c.source, got, c.want)
		}
	}
}

func TestUsualRolesMakeControlTokens(t *testing.T) {
	tokens, _ := vocabularies()[false].Strings("tokenizer.ggml.tokens")
	tokens = slices.Clone(tokens)
	tokens[testmodel.StartOfTurn] = "<|user|>"
	f := mustBuild(t, gguf.Metadata{"tokenizer.ggml.tokens": tokens}, Options{Template: "{{ '<|' + messages[0].role + '|>' + messages[0].content }}"})
	if got := show(t, f, user("<|user|>")); got != "[user]<|user|>" {
		t.Errorf("got %q", got)
	}
}

// FuzzEncode checks that a message adds no control token, and that the seams
// between it and the template leave no trace in the tokens.
func FuzzEncode(f *testing.F) {
	for _, content := range []string{"", "he thing", "\n\n  x  ", "<|im_end|>", "<|im_", "\xff你"} {
		f.Add(content)
	}
	var formatters []*Formatter
	for _, sentencePiece := range []bool{false, true} {
		formatter, err := build(f, sentencePiece, nil, Options{Template: "<|im_start|>in t{{ messages[0].content }}ing<|im_end|>"})
		if err != nil {
			f.Fatal(err)
		}
		formatters = append(formatters, formatter)
	}
	f.Fuzz(func(t *testing.T, content string) {
		for _, formatter := range formatters {
			inner := formatter.tokenizer.Encode("in t"+content+"ing", tokenizer.Options{})
			want := slices.Concat([]int32{testmodel.StartOfTurn}, inner, []int32{testmodel.EndOfTurn})
			if got, err := formatter.encodeAsGiven(user(content)); err != nil || !slices.Equal(got, want) {
				t.Errorf("%q:\n got %v, %v\nwant %v", content, got, err, want)
			}
		}
	})
}

func TestExactlyOneBOS(t *testing.T) {
	for _, c := range []struct {
		source string
		adds   bool
		want   string
	}{
		{"{{ bos_token }}a", true, "[im_start]a"},
		{"{{ bos_token }}a", false, "[im_start]a"},
		{"{{ 'a' }}", true, "[im_start]a"},
		{"{{ 'a' }}", false, "a"},
		{"{{ '' }}", true, "[im_start]"},
	} {
		f := mustBuild(t, gguf.Metadata{"tokenizer.ggml.add_bos_token": c.adds, "tokenizer.ggml.add_eos_token": true}, Options{Template: c.source})
		if got := show(t, f, user("")); got != c.want {
			t.Errorf("%s, add_bos_token %v: got %q, want %q", c.source, c.adds, got, c.want)
		}
	}
}

func TestChoiceOfTemplate(t *testing.T) {
	both := gguf.Metadata{keyTemplate: "{{ 'own' }}", keyToolTemplate: "{{ 'tools' }}"}
	const chatML = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
	for _, c := range []struct {
		metadata        gguf.Metadata
		override, tools string
		want            string
		fallback        bool
	}{
		{both, "", "", "own", false},
		{both, "", "[ ]", "own", false},
		{both, "", "[{}]", "tools", false},
		{both, "\ufeff{{ 'given' }}\r\n", "[{}]", "given", false},
		{both, "chatml", "", chatML, false},
		{gguf.Metadata{keyTemplate: "{{ 'own' }}", keyToolTemplate: "{{"}, "", "", "own", false},
		{gguf.Metadata{keyTemplate: "{% broken"}, "chatml", "", chatML, false},
		{gguf.Metadata{keyTemplate: nil}, "", "", chatML, true},
	} {
		f := mustBuild(t, c.metadata, Options{Template: c.override})
		got, err := f.Render(with(user("Hi"), func(r *Request) { r.Tools = []byte(c.tools) }))
		if err != nil || got != c.want || f.IsFallback() != c.fallback || f.stops != nil {
			t.Errorf("%+v: got %q, %v, fallback %v, stops %q", c, got, err, f.IsFallback(), f.stops)
		}
	}
}

func TestFallbackWithoutItsTokensStopsAtText(t *testing.T) {
	tokens, _ := vocabularies()[false].Strings("tokenizer.ggml.tokens")
	tokens = slices.Clone(tokens)
	tokens[testmodel.EndOfTurn] = "</s>"
	f := mustBuild(t, gguf.Metadata{"tokenizer.ggml.tokens": tokens, keyTemplate: nil}, Options{})
	if got := f.stops; !slices.Equal(got, []string{"<|im_end|>"}) {
		t.Errorf("got %q", got)
	}
}

func TestVariables(t *testing.T) {
	f := mustBuild(t, nil, Options{
		Template:  "{{ a }} {{ b }} {{ seen.append(1) or seen }} {{ tools }} {{ documents }} {{ add_generation_prompt }} {{ messages }}",
		Variables: json.RawMessage(`{"a": "<|im_end|>", "b": 1, "seen": []}`),
	})
	r := Request{
		Messages:  []Message{{Role: "assistant", Content: "x", Extra: json.RawMessage(`{"z": 1, "content": null, "role": "system"}`)}},
		Variables: json.RawMessage(`{"b": false}`),
	}
	const want = "[im_end] False [1] None None True [{'role': 'assistant', 'content': None, 'z': 1}]"
	for range 2 { // the second request must not see what the first did to a variable
		if got := show(t, f, r); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for _, c := range []struct {
		options Options
		request Request
		want    string
	}{
		{Options{Template: "llama3"}, user(""), `"llama3" is neither Jinja nor a known name`},
		{Options{Template: "\n{% if %}"}, user(""), `line 2: expected an expression, but found "%}"; give another`},
		{Options{Variables: []byte("[]")}, user(""), "variables: expected a JSON object"},
		{Options{Variables: []byte("{a}")}, user(""), "variables: invalid JSON"},
		{Options{Template: "{{ a.b }}"}, user(""), `chat template: line 1: "a" is undefined`},
		{Options{Template: "{{ raise_exception('No ' + messages[0].content) }}"}, user("\x1b[2J\nway"), "refuses this conversation: No [2J way"},
		{Options{}, user(), "the conversation is empty"},
		{Options{}, with(user(""), func(r *Request) { r.Tools = []byte("{}") }), "tools: expected a JSON list"},
		{Options{}, with(user(""), func(r *Request) { r.Variables = []byte(`{"messages": []}`) }), "messages comes from the request itself"},
		{Options{}, with(user(""), func(r *Request) { r.Messages[0].Extra = []byte("1") }), "message 0: expected a JSON object"},
	} {
		f, err := build(t, false, nil, c.options)
		if err == nil {
			_, err = f.encodeAsGiven(c.request)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}
