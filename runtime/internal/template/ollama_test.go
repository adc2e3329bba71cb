package template

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	gotemplate "text/template"
	"time"

	"pgregory.net/rapid"

	"mkbundle/internal/ollama"
)

// These test the Jinja that package ollama writes, which only this package can run.

func renderTranslated(source string, variables []byte) (string, error) {
	jinja, err := ollama.Translate(source)
	if err != nil {
		return "", err
	}
	parsed, err := Parse(jinja)
	if err != nil {
		return "", err
	}
	value, err := ParseJSON(variables, Untrusted)
	if err != nil {
		return "", err
	}
	text, err := parsed.Render(value.(*Dict), time.Time{})
	return text.String(), err
}

func TestTranslatedTemplatesRenderAsInOllama(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile("../../../internal/ollama/testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var conversations []json.RawMessage
	var rendered map[string][]string
	if json.Unmarshal(read("conversations.json"), &conversations) != nil || json.Unmarshal(read("rendered.json"), &rendered) != nil || len(rendered) == 0 {
		t.Fatal("the test data is damaged")
	}
	for name, prompts := range rendered {
		for i, want := range prompts {
			if got, err := renderTranslated(string(read(name)), conversations[i]); got != want || err != nil {
				t.Errorf("%s, conversation %d: %v\n got %q\nwant %q", name, i, err, got, want)
			}
		}
	}
}

// goBlock draws a piece of a Go template, in which $m is a message, $i a number and $s a text.
func goBlock(t *rapid.T, depth int) string {
	choose := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "choice") }
	text := func() string {
		return choose(`$m.Content`, `$m.Role`, `$s`, `""`, `"user"`, `(print $s "'" $i)`, `(printf "%s\\%d" $m.Role $i)`)
	}
	condition := func() string {
		return choose(text(), "eq "+text()+" "+text(), "not "+text(), "and $i "+text(), "or "+text()+" (lt $i 1)", "ge (len (slice $.Messages $i)) 2")
	}
	var b strings.Builder
	for range rapid.IntRange(0, 3).Draw(t, "length") {
		switch kind := rapid.IntRange(0, 2+3*min(depth, 1)).Draw(t, "kind"); kind {
		case 0:
			b.WriteString(choose(" ", "\n", "\r\n", `a'"\`, "{% x %}", "{# #}", "}}", "é"))
		case 1:
			b.WriteString(choose("{{ ", "{{- ") + condition() + choose(" }}", " -}}"))
		case 2:
			b.WriteString("{{ $s " + choose("=", ":=") + " " + text() + " }}")
		default:
			opening := []string{"if " + condition(), "with $s := " + text(), "range $i, $m := $.Messages"}[kind-3]
			b.WriteString("{{ " + opening + " }}" + goBlock(t, depth-1))
			if kind == 5 {
				b.WriteString("{{ if " + condition() + " }}{{ " + choose("break", "continue") + " }}{{ end }}.")
			} else {
				b.WriteString("{{ else }}" + goBlock(t, depth-1))
			}
			b.WriteString("{{ end }}")
		}
	}
	return b.String()
}

func TestAnyGoTemplateRendersAsItsTranslation(t *testing.T) {
	const conversation = `{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": ""}, {"role": "user", "content": "user"}]}`
	var data struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.Unmarshal([]byte(conversation), &data); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		source := `{{ $s := "s" }}{{ $i := 0 }}{{ $m := index .Messages 0 }}` + goBlock(t, 3) + "{{ $s }}"
		var want strings.Builder
		if err := gotemplate.Must(gotemplate.New("").Parse(source)).Execute(&want, data); err != nil {
			t.Fatal(err)
		}
		if got, err := renderTranslated(source, []byte(conversation)); got != want.String() || err != nil {
			t.Errorf("%s: %v\n got %q\nwant %q", source, err, got, want.String())
		}
	})
}
