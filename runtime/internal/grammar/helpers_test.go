package grammar

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/tokenizer"
)

// oddPieces straddle punctuation, split characters, repeat a byte token or are too long to be plain.
var oddPieces = []string{
	`{"`, `":`, `",`, `"}`, `"]`, `},{`, `":"`, `\"`, `\u`, `[]`, `{}`, "\n  ", `, "`, "true", "null", "12", ".5", "-0", "a",
	"é", "你好", "\xe4\xbd", "\xa0\xe5", "a\xf0\x9f", "\x98\x80\"", "abcdefghijkl", "abcdefghijklm", "<think>",
}

func load(t testing.TB, size int, pieces []string) *tokenizer.Tokenizer {
	metadata := maps.Clone(testmodel.File(testmodel.Options{Layers: 1, SentencePiece: true, Vocab: size}).Metadata)
	tokens, _ := metadata.Strings("tokenizer.ggml.tokens")
	tokens = slices.Clone(tokens)
	copy(tokens[len(tokens)-len(pieces):], pieces)
	metadata["tokenizer.ggml.tokens"] = tokens
	loaded, err := tokenizer.Load(metadata)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

var shared struct {
	sync.Once
	*Vocabulary
}

func vocabulary(t testing.TB) *Vocabulary {
	shared.Do(func() { shared.Vocabulary = NewVocabulary(load(t, 320, oddPieces)) })
	return shared.Vocabulary
}

func schemaOf(text string) Source { return Source{Schema: []byte(text)} }

func compile(t testing.TB, s Source) *Grammar {
	t.Helper()
	g, err := vocabulary(t).Compile(s)
	if err != nil {
		t.Fatalf("%.200s%.200s: %v", s.GBNF, s.Schema, err)
	}
	return g
}

func accepts(g *Grammar, text string) bool {
	m := g.Start()
	return m.AcceptText(text) == nil && m.Allows(testmodel.EndOfTurn)
}

func allowed(m *Matcher) (ids []int32) {
	logits := make([]float32, m.grammar.tokenizer.Size())
	m.Mask(logits)
	for id, logit := range logits {
		if !math.IsInf(float64(logit), -1) {
			ids = append(ids, int32(id))
		}
	}
	return ids
}

// generate is a model that says anything it may, and likes to close what it opened.
func generate(t testing.TB, g *Grammar, random *rand.Rand) (text string, finished bool) {
	t.Helper()
	m := g.Start()
	for step := range 600 {
		ids := allowed(m)
		favoured := slices.DeleteFunc(slices.Clone(ids), func(id int32) bool {
			return id != testmodel.EndOfTurn && !strings.ContainsAny(g.tokenizer.Piece(id), `"]},@`)
		})
		if len(favoured) > 0 && random.IntN(60) < 10+step {
			ids = favoured
		}
		id := ids[random.IntN(len(ids))]
		if id == testmodel.EndOfTurn {
			return text, true
		}
		if err := m.Accept(id); err != nil {
			if m.err == errAmbiguous { //nolint:errorlint // It is never wrapped.
				break
			}
			t.Fatalf("after %q: %v", text, err)
		}
		text += g.tokenizer.Piece(id)
	}
	return text, false
}
