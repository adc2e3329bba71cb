package convert

import (
	"fmt"
	"slices"
	"strings"
)

// GGUF's token types, which are also SentencePiece's.
const (
	normalToken      = 1
	unknownToken     = 2
	controlToken     = 3
	userDefinedToken = 4
	unusedToken      = 5
	byteToken        = 6
)

// vocabulary has a token for each row of the embedding. Rows that the tokenizer
// never produces get the placeholders and scores that llama.cpp gives them.
type vocabulary struct {
	tokens []string
	types  []int32
	scores []float32
}

const (
	addedScore  = -1000
	unusedScore = -10000
)

func newVocabulary(size int) *vocabulary {
	v := &vocabulary{make([]string, size), make([]int32, size), make([]float32, size)}
	for id := range size {
		v.set(id, fmt.Sprintf("[PAD%d]", id), unusedToken, unusedScore)
	}
	return v
}

func (v *vocabulary) holds(id int) bool { return 0 <= id && id < len(v.tokens) }

func (v *vocabulary) set(id int, text string, kind int32, score float32) {
	v.tokens[id], v.types[id], v.scores[id] = text, kind, score
}

// addedToken is matched in text as a whole, before the tokenizer proper runs.
type addedToken struct {
	ID      int    `json:"id"`
	Content string `json:"content"`
	Special bool   `json:"special"`
}

// add ignores a token without a row, such as a padding token added for training.
func (v *vocabulary) add(token addedToken) {
	switch {
	case !v.holds(token.ID):
	case token.Special || looksSpecial(token.Content):
		v.set(token.ID, token.Content, controlToken, addedScore)
	default:
		v.set(token.ID, strings.ReplaceAll(token.Content, "▁", " "), userDefinedToken, addedScore)
	}
}

// looksSpecial finds the control tokens that their models forget to mark.
func looksSpecial(text string) bool {
	for _, ends := range [][2]string{{"<|", "|>"}, {"<｜", "｜>"}, {"<unused", ">"}} {
		if strings.HasPrefix(text, ends[0]) && strings.HasSuffix(text, ends[1]) {
			return true
		}
	}
	return slices.Contains([]string{"<pad>", "<mask>", "<2mass>", "[@BOS@]"}, text)
}
