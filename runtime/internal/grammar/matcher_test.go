package grammar

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"mkbundle/internal/testkit/testmodel"
)

// The mask comes from the tries and their shortcut, and Allows from each token's own bytes.
func TestMaskAgreesWithAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, source := range []Source{
		schemaOf(`{}`), schemaOf(`{"type": "string", "maxLength": 15}`), schemaOf(`{"type": "string", "format": "email"}`),
		{GBNF: `root ::= ("你" | "好" | "😀\"" | "a")+`}, {GBNF: `root ::= [^好]*`}, {GBNF: `root ::= .{13} "!"`},
		{GBNF: `root ::= <|im_start|> !<[100-200]>{2} [a-z]* <[110]> <|im_end|>`},
	} {
		// A grammar answers Allows from its mask once it has one, so each gets its own.
		other, _ := NewVocabulary(vocabulary(t).tokenizer).Compile(source)
		for range 10 {
			masking, asking := compile(t, source).Start(), other.Start()
			for range 30 {
				var want []int32
				for id := range int32(other.tokenizer.Size()) {
					if asking.Allows(id) {
						want = append(want, id)
					}
				}
				if got := allowed(masking); !slices.Equal(got, want) {
					t.Fatalf("%s%s:\n got %v\nwant %v", source.GBNF, source.Schema, got, want)
				}
				id := want[random.IntN(len(want))]
				if id == testmodel.EndOfTurn {
					break
				}
				if err := errors.Join(masking.Accept(id), asking.Accept(id)); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

func pieces(m *Matcher) (spellings []string) {
	for _, id := range allowed(m) {
		spellings = append(spellings, m.grammar.tokenizer.Spelling(id))
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

func TestAllowedTokens(t *testing.T) {
	for _, c := range []struct {
		grammar, after string
		want           []string
	}{
		{`root ::= "你好"`, "", []string{"\xe4", "\xe4\xbd", "你好"}},
		{`root ::= "你好"`, "\xe4\xbd", []string{"\xa0", "\xa0\xe5"}},
		{`root ::= "你好"`, "你好", []string{"<|im_end|>"}},
		{`root ::= "<|im_start|>"`, "", []string{"<"}},
		{`root ::= <|im_start|> | <[68-69]>`, "", []string{"<|im_start|>", "A", "B"}},
		{`root ::= [AB] | "x" <[68]>`, "", []string{"B", "x"}},
		{`root ::= "x" <|im_end|>`, "x", []string{"<|im_end|>"}},
		{"root ::= \"A\" | \"B\" never\nnever ::= \"c\" never", "", []string{"A"}},
	} {
		m := compile(t, Source{GBNF: c.grammar}).Start()
		if err := m.AcceptText(c.after); err != nil || !slices.Equal(pieces(m), c.want) {
			t.Errorf("%s after %q: got %q, %v; want %q", c.grammar, c.after, pieces(m), err, c.want)
		}
	}
}

func TestAmbiguityDoesNotMultiply(t *testing.T) {
	// With a stack for each reading, this would take 2^200 of them.
	g := compile(t, Source{GBNF: `root ::= "(" root ")" | "(" root "]" | ""`})
	if !accepts(g, strings.Repeat("(", 200)+strings.Repeat(")]", 100)) {
		t.Error("refused")
	}
}

func TestAmbiguousSumsGoOnForLong(t *testing.T) {
	m := compile(t, Source{GBNF: `root ::= [0-9]+ ("+" root)*`}).Start()
	for i := range 100 {
		if err := m.AcceptText("1+"); err != nil {
			t.Fatalf("term %d: %v", i, err)
		}
	}
}

func TestNestedCountsKeepFewReadings(t *testing.T) {
	g := compile(t, Source{GBNF: `root ::= ([a-z]{1,80} " "?){1,30}`})
	if !accepts(g, strings.Repeat("a", 2400)) || accepts(g, strings.Repeat("a", 2401)) {
		t.Error("the counts are wrong")
	}
}

func TestRightRecursionReusesStates(t *testing.T) {
	g := compile(t, Source{GBNF: `root ::= [a-z] root | "."`})
	if !accepts(g, strings.Repeat("a", 1000)+".") || len(g.machine.states) > 4 {
		t.Errorf("%d states", len(g.machine.states))
	}
}

func TestTooMuchWorkIsAnErrorAndNoEnding(t *testing.T) {
	m := compile(t, Source{GBNF: "root ::= s?\ns ::= [a-z] (s s?)?"}).Start()
	if err := m.AcceptText(strings.Repeat("a", 5000)); !errors.Is(err, errAmbiguous) {
		t.Fatalf("got %v", err)
	}
	ids := allowed(m)
	if slices.Contains(ids, testmodel.EndOfTurn) || !errors.Is(m.Accept(ids[0]), errAmbiguous) {
		t.Error("the reply can go on or end")
	}
	if !accepts(m.grammar, "aaaa") {
		t.Error("the failure spread to another reply")
	}
}

func TestRepliesShareAGrammarWhileItsCacheIsDropped(t *testing.T) {
	g := compile(t, Source{GBNF: `root ::= "[" [a-z]{3000} "]"`})
	var replies sync.WaitGroup
	for range 4 {
		replies.Go(func() {
			m := g.Start()
			for i, r := range "[" + strings.Repeat("x", 3000) + "]" {
				if i%500 == 0 {
					g.mutex.Lock()
					g.machine.bytes = maxCacheBytes + 1
					g.mutex.Unlock()
				}
				if m.Allows(testmodel.FirstByte+']') != (i == 3001) || m.AcceptText(string(r)) != nil {
					t.Errorf("wrong after %d bytes", i)
					return
				}
			}
		})
	}
	replies.Wait()
}

func TestRecentGrammarsAreKept(t *testing.T) {
	first := compile(t, JSONObject())
	if compile(t, JSONObject()) != first {
		t.Error("compiled twice")
	}
	for i := range maxGrammars {
		compile(t, schemaOf(fmt.Sprintf(`{"const": %d}`, i)))
	}
	if compile(t, JSONObject()) == first {
		t.Error("kept too many")
	}
}
