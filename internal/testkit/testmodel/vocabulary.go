package testmodel

import (
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

// The first tokens of both vocabularies. The 256 bytes follow them in order.
const (
	StartOfTurn = 1 // <|im_start|>, also BOS
	EndOfTurn   = 2 // <|im_end|>, also EOS
	FirstByte   = 3
)

// ChatML is the models' chat template.
const ChatML = "{% for message in messages %}" +
	"{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}" +
	"{% endfor %}" +
	"{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"

// GGUF's token types.
const (
	normalToken  = 1
	unknownToken = 2
	controlToken = 3
	byteToken    = 6
)

// letters are in order of frequency, so that a small vocabulary still merges
// some English.
const letters = "etaoinshrdlucmfwypvbgkjqxz"

// vocabulary returns the tokenizer's keys. After the bytes come runs of
// letters, with or without a space in front, each one letter longer than an
// earlier token.
func vocabulary(size int, sentencePiece bool) (gguf.Metadata, error) {
	if size <= FirstByte+256 {
		return nil, fmt.Errorf("a vocabulary of %d tokens has no room beside the 256 bytes", size)
	}
	tokens := []string{"<|endoftext|>", "<|im_start|>", "<|im_end|>"}
	types := []int32{controlToken, controlToken, controlToken}
	add := func(token string, kind int32) {
		if len(tokens) < size {
			tokens, types = append(tokens, token), append(types, kind)
		}
	}
	metadata := gguf.Metadata{
		"tokenizer.chat_template":      ChatML,
		"tokenizer.ggml.bos_token_id":  uint32(StartOfTurn),
		"tokenizer.ggml.eos_token_id":  uint32(EndOfTurn),
		"tokenizer.ggml.add_bos_token": sentencePiece,
	}
	var stems []string
	if sentencePiece {
		tokens[0], types[0] = "<unk>", unknownToken
		for value := range 256 {
			add(fmt.Sprintf("<0x%02X>", value), byteToken)
		}
		stems = strings.Split("▁"+letters, "")
		for _, stem := range stems {
			add(stem, normalToken)
		}
	} else {
		for _, token := range byteTokens() {
			add(token, normalToken)
		}
		stems = strings.Split("Ġ"+letters, "")
	}
	var merges []string
	for ; len(tokens) < size; stems = stems[1:] {
		for _, letter := range strings.Split(letters, "")[:min(len(letters), size-len(tokens))] {
			add(stems[0]+letter, normalToken)
			merges, stems = append(merges, stems[0]+" "+letter), append(stems, stems[0]+letter)
		}
	}
	metadata["tokenizer.ggml.tokens"], metadata["tokenizer.ggml.token_type"] = tokens, types
	if !sentencePiece {
		metadata["tokenizer.ggml.model"], metadata["tokenizer.ggml.pre"] = "gpt2", "gpt-2"
		metadata["tokenizer.ggml.merges"] = merges
		return metadata, nil
	}
	scores := make([]float32, size)
	for id := FirstByte + 256; id < size; id++ {
		scores[id] = -float32(id)
	}
	metadata["tokenizer.ggml.model"], metadata["tokenizer.ggml.scores"] = "llama", scores
	metadata["tokenizer.ggml.unknown_token_id"] = uint32(0)
	return metadata, nil
}

// byteTokens is GPT-2's spelling of the bytes: printable ones as themselves,
// the others as the characters from U+0100 on.
func byteTokens() []string {
	tokens, next := make([]string, 256), rune(256)
	for value := range rune(256) {
		tokens[value] = string(value)
		if value <= ' ' || value >= 0x7f && value <= 0xa0 || value == 0xad {
			tokens[value] = string(next)
			next++
		}
	}
	return tokens
}

// wordPieces is BERT's vocabulary: its markers, ASCII at the start of a word and
// within one, and then unused tokens.
func wordPieces(size int) gguf.Metadata {
	tokens := []string{"[UNK]", "[CLS]", "[SEP]"}
	types := slices.Repeat([]int32{controlToken}, len(tokens))
	for character := '!'; character <= '~'; character++ {
		tokens = append(tokens, "▁"+string(character), string(character))
	}
	for len(tokens) < size {
		tokens = append(tokens, fmt.Sprintf("[unused%d]", len(tokens)))
	}
	return gguf.Metadata{
		"tokenizer.ggml.model":              "bert",
		"tokenizer.ggml.tokens":             tokens,
		"tokenizer.ggml.token_type":         append(types, slices.Repeat([]int32{normalToken}, len(tokens)-len(types))...),
		"tokenizer.ggml.token_type_count":   uint32(2),
		"tokenizer.ggml.unknown_token_id":   uint32(0),
		"tokenizer.ggml.bos_token_id":       uint32(StartOfTurn),
		"tokenizer.ggml.eos_token_id":       uint32(EndOfTurn),
		"tokenizer.ggml.seperator_token_id": uint32(EndOfTurn), // as GGUF spells it
	}
}
