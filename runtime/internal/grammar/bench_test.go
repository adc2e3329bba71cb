package grammar

import (
	"flag"
	"os"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/tokenizer"
)

var vocabularyFile = flag.String("vocabulary", "", "benchmark with the vocabulary of this GGUF `file`, and not a synthetic one")

func benchmarkTokenizer(b *testing.B) *tokenizer.Tokenizer {
	if *vocabularyFile == "" {
		return load(b, 150_000, oddPieces)
	}
	data, err := os.ReadFile(*vocabularyFile)
	if err != nil {
		b.Fatal(err)
	}
	file, err := gguf.Parse(data)
	if err != nil {
		b.Fatal(err)
	}
	t, err := tokenizer.Load(file.Metadata)
	if err != nil {
		b.Fatal(err)
	}
	return t
}

// BenchmarkMask masks the logits before every token of a reply, which is the
// most that the sampler asks. A cold reply also compiles its grammar.
func BenchmarkMask(b *testing.B) {
	const person = `{"name": "Ada Lovelace", "born": "1815-12-10", "age": 36, "tags": ["mathematics", "engines"], ` +
		`"about": "She wrote the first published program, for a machine that was never built, and saw that it could work on more than numbers."}`
	t := benchmarkTokenizer(b)
	v := NewVocabulary(t)
	v.index()
	for _, c := range []struct {
		name, reply string
		source      Source
	}{
		{"object", person, JSONObject()},
		{"schema", person, schemaOf(`{"properties": {"name": {"type": "string"}, "born": {"type": "string", "format": "date"},
			"age": {"type": "integer", "minimum": 0, "maximum": 150}, "tags": {"type": "array", "items": {"type": "string"}},
			"about": {"type": "string", "maxLength": 500}}}`)},
		{"words", strings.Repeat("the engine weaves patterns ", 10), Source{GBNF: `root ::= [a-z ]{1,500}`}},
	} {
		ids := t.Encode(c.reply, tokenizer.Options{})
		if t.Piece(ids[0]) == " " {
			ids = ids[1:]
		}
		logits := make([]float32, t.Size())
		for _, cache := range []string{"cold", "warm"} {
			b.Run(c.name+"/"+cache, func(b *testing.B) {
				for b.Loop() {
					if cache == "cold" {
						clear(v.compiled)
					}
					follow(b, v, c.source, ids, logits)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(ids)), "µs/token")
			})
		}
	}
}

func follow(b *testing.B, v *Vocabulary, source Source, ids []int32, logits []float32) {
	g, err := v.Compile(source)
	if err != nil {
		b.Fatal(err)
	}
	m := g.Start()
	for _, id := range ids {
		m.Mask(logits)
		if err := m.Accept(id); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkIndex is what a model's first grammar costs.
func BenchmarkIndex(b *testing.B) {
	t := benchmarkTokenizer(b)
	for b.Loop() {
		NewVocabulary(t).index()
	}
}
