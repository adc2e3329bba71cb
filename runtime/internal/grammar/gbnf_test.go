package grammar

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestGBNF(t *testing.T) {
	for _, c := range []struct{ grammar, good, bad string }{
		{`root ::= "yes" | "no" |`, "yes,no,", "y,yesno"},
		{"\ufeff# list\r\nroot ::= item+ # each\r\n\r\nitem ::=\r\n  \"-\" (\r\n [a-c] # one\r\n | \"x\"\r\n)\r\n", "-a,-x-c", "-,-d,"},
		{"root ::= \"a\" |\n \"b\"\n | \"c\"", "a,b,c", "ab"},
		{`root ::= "\x41\u00e9\U0001F600\"\\\[\t" [\]\-^]`, "Aé😀\"\\[\t],Aé😀\"\\[\t-", "A"},
		{`root ::= [^a-y-] [ぁ-ゟ] .`, "zあ😀,\nゟ\x00", "-あa,zアa,zあ\xff,zあ\xed\xa0\x80,zあ\xc0\x80,zあ\xe3\x81"},
		{`root ::= "a"{2} "b"{1,} "c" { 0 , 2 } "d"{0}`, "aab,aabbbcc", "ab,aa,aabccc,aabd"},
		{`root ::= ("a"?){3,5} ("b"*)*`, ",a,aaaaabb", "aaaaaa"},
		{`root ::= "a"{2,1000000000}`, "aa,aaaaaaa", "a"},
		{`root ::= "(" root ")" root | ""`, ",(),(()())()", "(,())"},
		{`root ::= "a" root "a" | "b" root "b" | [ab]?`, "aba,abba,babab", "ab,aab"},
		{"root ::= a b a \"!\"\na ::= b b\nb ::= \"x\"?", "!,xxxxx!", "xxxxxx!"},
		{"root ::= \"a\" | \"b\" never\nnever ::= \"c\" never", "a", "b,bc"},
	} {
		g := compile(t, Source{GBNF: c.grammar})
		for want, texts := range map[bool]string{true: c.good, false: c.bad} {
			for text := range strings.SplitSeq(texts, ",") {
				if accepts(g, text) != want {
					t.Errorf("%s\naccepts %q: %v", c.grammar, text, !want)
				}
			}
		}
	}
}

func TestGBNFErrors(t *testing.T) {
	for grammar, want := range map[string]string{
		`a ::= "x"`:                 "no rule named root",
		"root ::= a\n\na ::= b":     `line 3: the rule "b" is not defined`,
		`root = "x"`:                `line 1: expected ::=, but found "= \"x\""`,
		`root ::= "x`:               "expected a closing quote or bracket, but the grammar ends",
		`root ::= ("x"`:             "expected )",
		`root ::= * "x"`:            "expected the end of the rule",
		`root ::= "\q"`:             "valid escape",
		`root ::= [z-a]`:            "backwards",
		`root ::= "a"{3,2}`:         "backwards",
		`root ::= "a"{99999999999}`: "too large",
		"root ::= \"\xff\"":         "not UTF-8",
		`root ::= <[320]>`:          "within the model's 320",
		`root ::= <nothing>`:        "not one token",
		`root ::= "a" root`:         "no text can satisfy it",
		`root ::= []`:               "no text can satisfy it",
		`root ::= root "a" | "b"`:   `"root" is left-recursive`,
		"root ::= a\na ::= \"x\"? (a \"y\")+ | \"z\"": `"a" is left-recursive`,
		"root ::= " + strings.Repeat("(", 1000):       "nested more than 100",
		"root ::= " + strings.Repeat(".", 100_000):    "too large",
		"root ::= \"a\"" + strings.Repeat(" ", 1<<20): "the limit is 1048576",
	} {
		if _, err := vocabulary(t).Compile(Source{GBNF: grammar}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", grammar, err, want)
		}
	}
}

// randomExpression returns one language in GBNF, with its further rules, and as a regular expression.
func randomExpression(random *rand.Rand, depth int, rules *[]string) (gbnf, pattern string) {
	if depth == 0 {
		leaf := [][2]string{{`"a"`, `a`}, {`"é"`, `é`}, {`"ab"`, `ab`}, {`""`, ``}, {`[^a]`, `[^a]`}, {`[b-é]`, `[b-é]`}}[random.IntN(6)]
		return leaf[0], "(" + leaf[1] + ")"
	}
	g, p := randomExpression(random, depth-1, rules)
	switch kind := random.IntN(5); kind {
	case 0, 1:
		h, q := randomExpression(random, random.IntN(depth), rules)
		operator := []string{"", "|"}[kind]
		return "(" + g + " " + operator + h + ")", "(" + p + operator + q + ")"
	case 2:
		*rules = append(*rules, fmt.Sprintf("r%d ::= %s", len(*rules), g))
		return fmt.Sprintf("r%d", len(*rules)-1), p
	}
	times := []string{"*", "+", "?", "{2}", "{1,3}", "{2,}", "{0,2}"}[random.IntN(7)]
	return g + times, "(" + p + times + ")"
}

func TestGBNFAgreesWithRegexp(t *testing.T) {
	texts := []string{""}
	for i := 0; utf8.RuneCountInString(texts[i]) < 5; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b", texts[i]+"é")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var rules []string
		gbnf, pattern := randomExpression(random, 5, &rules)
		gbnf = strings.Join(append(rules, "root ::= "+gbnf), "\n")
		g, reference := compile(t, Source{GBNF: gbnf}), regexp.MustCompile("^"+pattern+"$")
		for _, text := range texts {
			if got := accepts(g, text); got != reference.MatchString(text) {
				t.Fatalf("%s\naccepts %q: %v, unlike %s", gbnf, text, got, pattern)
			}
		}
	}
}

func FuzzGBNF(f *testing.F) {
	f.Add(`root ::= "(" root ")" [^a-z]{2,3} | a* !<[5-9]>` + "\na ::= . \"\\u00e9\"?")
	f.Add(`root ::= (root)`)
	f.Fuzz(func(t *testing.T, grammar string) {
		g, err := vocabulary(t).Compile(Source{GBNF: grammar})
		if err != nil || strings.Contains(grammar, "<") { // tokens can spell any bytes, and lead nowhere
			return
		}
		if text, finished := generate(t, g, rand.New(rand.NewPCG(1, 2))); finished && !utf8.ValidString(text) {
			t.Errorf("generated %q", text)
		}
	})
}
