package grammar

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"weak"

	"pgregory.net/rapid"

	"mkbundle/internal/testkit/testmodel"
)

func randomWords(count int) []string {
	random, words := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	var list []string
	for len(list) < count {
		word := make([]byte, 4+random.IntN(9))
		for i := range word {
			word[i] = 'a' + byte(random.IntN(26))
		}
		if !words[string(word)] {
			words[string(word)], list = true, append(list, string(word))
		}
	}
	return list
}

func joined(words []string, separator, format string) string {
	parts := make([]string, len(words))
	for i, word := range words {
		parts[i] = fmt.Sprintf(format, word)
	}
	return strings.Join(parts, separator)
}

// maskAlong masks before every token of a reply, which the grammar must accept.
func maskAlong(t *testing.T, g *Grammar, tokens []int32) {
	t.Helper()
	m := g.Start()
	for _, token := range tokens {
		if !slices.Contains(allowed(m), token) || token != testmodel.EndOfTurn && m.Accept(token) != nil {
			t.Fatalf("%q was refused: %v", g.tokenizer.Spelling(token), m.err)
		}
	}
}

func spelled(text string) (tokens []int32) {
	for i := range len(text) {
		tokens = append(tokens, testmodel.FirstByte+int32(text[i]))
	}
	return append(tokens, testmodel.EndOfTurn)
}

// A fifth of the words are tokens too, so that a mask visits much of the list, and anew for each counted item.
func TestLongListsWorkCold(t *testing.T) {
	words := randomWords(100_000)
	v := NewVocabulary(load(t, 20_300, words[:20_000]))
	g, err := v.Compile(schemaOf(`{"type": "array", "maxItems": 9, "items": {"type": "string", "enum": [` + joined(words, ", ", "%q") + `]}}`))
	if err != nil {
		t.Fatal(err)
	}
	maskAlong(t, g, spelled("["+joined(words[99_998:], ", ", "%q")+"]"))
	if accepts(g, `["`+words[0]+`0"]`) || accepts(g, `["`+words[0][:3]+`"]`) {
		t.Error("a word that is not listed was accepted")
	}

	if g, err = v.Compile(Source{GBNF: `root ::= (word " "){2}` + "\nword ::= " + joined(words[:50_000], " | ", "%q")}); err != nil {
		t.Fatal(err)
	}
	maskAlong(t, g, spelled(joined(words[:2], "", "%s ")))
}

func TestLongListsInEveryNotation(t *testing.T) {
	words := randomWords(10_000)
	for notation, call := range map[Notation]string{
		JSON: `{"w": "%s"}`, Gemma: "{w:" + GemmaQuote + "%s" + GemmaQuote + "}", XML: "<parameter=w>\n%s\n</parameter>\n",
		GLM: "<arg_key>w</arg_key><arg_value>%s</arg_value>", Python: "(w='%s')",
	} {
		for _, list := range []string{`"enum": [` + joined(words, ",", "%q") + `]`, `"oneOf": [` + joined(words[:3000], ",", `{"const": %q}`) + `]`} {
			parameters, err := new(ParameterReader).Read(json.RawMessage(`{"required": ["w"], "properties": {"w": {`+list+`}}}`), true)
			if err != nil {
				t.Fatal(err)
			}
			g, err := vocabulary(t).Build(call+list, func() (*Expr, error) { return NewArguments(notation).Expr(parameters) })
			if err != nil {
				t.Fatal(err)
			}
			maskAlong(t, g, spelled(fmt.Sprintf(call, words[2999])))
			if m := g.Start(); m.AcceptText(call[:strings.Index(call, "%")]) != nil || len(m.state.threads) > 26 {
				t.Errorf("%q has %d readings before its word", call, len(m.state.threads))
			}
		}
	}
}

func TestLargeUnions(t *testing.T) {
	words := randomWords(3000)
	for branch, value := range map[string]string{
		`{"const": %q, "title": "A"}`:      `%q`,
		`{"type": "string", "enum": [%q]}`: `%q`,
		`{"type": "object", "required": ["v", "kind"], "properties": {"v": {"const": 1}, "kind": {"const": %q}}}`: `{"v": 1, "kind": %q}`,
	} {
		branches := joined(words, ",", branch)
		g := compile(t, schemaOf(`{"oneOf": [`+branches+`, {"type": "null"}]}`))
		if maskAlong(t, g, spelled(fmt.Sprintf(value, words[1234]))); accepts(g, fmt.Sprintf(value, "0")) || !accepts(g, "null") {
			t.Errorf("%s: the wrong values are accepted", branch)
		}
		for _, overlapping := range []string{fmt.Sprintf(branch, words[77]), `{}`} {
			if _, err := vocabulary(t).Compile(schemaOf(`{"oneOf": [` + branches + `,` + overlapping + `]}`)); err == nil || !strings.Contains(err.Error(), "overlap") {
				t.Errorf("with %s: got %v", overlapping, err)
			}
		}
	}
	numbers := joined(strings.Split("0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 1.0e1", " "), ",", `{"const": %s}`)
	if _, err := vocabulary(t).Compile(schemaOf(`{"oneOf": [` + numbers + `]}`)); err == nil {
		t.Error("10 and 1.0e1 were taken for different constants")
	}
}

func TestATrieMatchesItsWaysAndNoOthers(t *testing.T) {
	word := rapid.StringOfN(rapid.SampledFrom([]rune("abé")), 0, 3, -1)
	rapid.Check(t, func(t *rapid.T) {
		var ways []*Expr
		texts := map[string]bool{}
		for range rapid.IntRange(1, 8).Draw(t, "ways") {
			start, x, y := word.Draw(t, "start"), word.Draw(t, "x"), word.Draw(t, "y")
			head := rapid.SampledFrom([]func(string) *Expr{Text, Marker}).Draw(t, "head")(start)
			ways, texts[start+x], texts[start+y] = append(ways, Sequence(head, Choice(Text(x), Sequence(Text(y))))), true, true
		}
		p, err := assemble(Choice(ways...), func(string) (int32, bool) { return 0, false })
		if err != nil {
			t.Fatal(err)
		}
		g := &Grammar{machine: newMachine(p)}
		other := word.Draw(t, "other") + word.Draw(t, "more")
		if !texts[other] {
			texts[other] = false
		}
		for text, want := range texts {
			if got := g.afterText(g.machine.start(), text).accepts; got != want {
				t.Fatalf("%q: got %v", text, got)
			}
		}
	})
}

func TestEqualGrammarsCompileOnce(t *testing.T) {
	v, compiled := NewVocabulary(vocabulary(t).tokenizer), 0
	var group sync.WaitGroup
	for range 64 {
		group.Go(func() {
			_, err := v.Build("same", func() (*Expr, error) {
				compiled++
				runtime.Gosched()
				return Text("a"), nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	if group.Wait(); compiled != 1 {
		t.Errorf("it was compiled %d times", compiled)
	}
}

func TestTheCacheIsBoundedForTheProcessAndKeepsNoModelAlive(t *testing.T) {
	models := []*Vocabulary{NewVocabulary(load(t, 320, nil)), NewVocabulary(load(t, 320, nil))}
	var first *Grammar
	for i := range 12 {
		g, err := models[i%2].Build(fmt.Sprint(i), func() (*Expr, error) { return Text(strings.Repeat("a", 1<<18)), nil })
		if err != nil || g.Start().AcceptText(strings.Repeat("a", 5000)) != nil {
			t.Fatal(err)
		}
		if first == nil {
			first = g
		}
	}
	bytes := 0
	for _, v := range models {
		for _, g := range v.compiled {
			bytes += g.Size() + g.machine.bytes
		}
	}
	if bytes > maxGrammarBytes || bytes < maxGrammarBytes/2 || first.machine.bytes > 0 || first.Start().AcceptText("aaa") != nil {
		t.Errorf("the cache holds %d bytes, and an evicted grammar %d", bytes, first.machine.bytes)
	}
	tokenizer := weak.Make(models[0].tokenizer)
	clear(models)
	if runtime.GC(); tokenizer.Value() != nil {
		t.Error("a tokenizer outlived its model")
	}
}
