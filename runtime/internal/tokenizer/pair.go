package tokenizer

import (
	"slices"
	"strings"
)

// A Pair is what a reranker reads. Only Query and Document may be cut.
type Pair struct {
	Opening, Query, Separator, Document, Closing []int32
}

// Tokens joins the parts, and says where the document starts.
func (p Pair) Tokens() (ids []int32, secondStart int) {
	return slices.Concat(p.Opening, p.Query, p.Separator, p.Document, p.Closing), len(p.Opening) + len(p.Query) + len(p.Separator)
}

// EncodePair returns [CLS] query [SEP] document [SEP] for BERT, the same with two
// separators for RoBERTa, and a decoder's rerank template around the two. Neither
// text can spell a control token. The limit is as in Options, for each text.
func (t *Tokenizer) EncodePair(query, document string, limit int) Pair {
	opening, rest, _ := strings.Cut(t.pairTemplate, "{query}")
	if separator, closing, found := strings.Cut(rest, "{document}"); found {
		return t.fill(opening, query, separator, document, closing, limit)
	}
	p := Pair{Query: t.Encode(query, Options{Limit: limit}), Document: t.Encode(document, Options{Limit: limit})}
	if t.addBOS {
		p.Opening = []int32{t.bos}
	}
	if t.addEOS {
		p.Separator, p.Closing = []int32{t.eos}, []int32{t.eos}
	}
	if t.doubleSeparator {
		p.Separator = append(p.Separator, t.eos)
	}
	return p
}

// fill encodes each text with the white space around it, which its words may take in.
func (t *Tokenizer) fill(opening, query, separator, document, closing string, limit int) Pair {
	const space = " \n"
	frame := func(text string) []int32 { return t.Encode(text, Options{ParseSpecial: true}) }
	text := func(before, text, after string) []int32 {
		lead, trail := before[len(strings.TrimRight(before, space)):], after[:len(after)-len(strings.TrimLeft(after, space))]
		return t.Encode(lead+text+trail, Options{Limit: limit})
	}
	return Pair{
		frame(strings.TrimRight(opening, space)), text(opening, query, separator),
		frame(strings.Trim(separator, space)), text(separator, document, closing), frame(strings.TrimLeft(closing, space)),
	}
}
