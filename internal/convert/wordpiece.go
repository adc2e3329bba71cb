package convert

import (
	"errors"
	"strings"

	"mkbundle/internal/gguf"
)

// isWordPiece also knows the old files that name no type.
func (p *pipeline) isWordPiece() bool {
	return (p.Model.Type == "WordPiece" || p.Model.Type == "") && p.Model.Prefix == "##"
}

// describeWordPiece marks the tokens that start a word, where BERT marks the others.
func (p *pipeline) describeWordPiece(v *vocabulary, metadata gguf.Metadata) error {
	n := p.Normalizer
	if n == nil || n.Type != "BertNormalizer" || !n.CleanText || !n.SplitsChinese ||
		p.PreTokenizer == nil || p.PreTokenizer.Type != "BertPreTokenizer" || p.Model.LongestWord != 100 {
		return errors.New("this WordPiece tokenizer cleans or cuts text otherwise than BERT's, which is not supported")
	}
	for id, token := range v.tokens {
		if token == p.Model.Unknown {
			metadata[tokenizerPrefix+"unknown_token_id"] = uint32(id)
		}
		if rest, continues := strings.CutPrefix(token, p.Model.Prefix); continues {
			v.tokens[id] = rest
		} else {
			v.tokens[id] = "▁" + token
		}
	}
	metadata[tokenizerPrefix+"model"], metadata[tokenizerPrefix+"pre"] = "bert", "bert-bge"
	metadata[tokenizerPrefix+"normalizer.lowercase"] = n.Lowercase
	setIfGiven(metadata, tokenizerPrefix+"normalizer.strip_accents", n.StripAccents)
	return nil
}
