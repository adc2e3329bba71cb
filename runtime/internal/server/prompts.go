package server

import (
	"bytes"
	"encoding/json"
	"strconv"

	"mkbundle/runtime/internal/tokenizer"
)

// A promptReader reads one field of text or token ids.
type promptReader struct {
	vocabulary *tokenizer.Tokenizer
	body       *object
	name       string
	advice     string // ends the error about an id that the model lacks
	prefix     string // goes before a prompt that starts with text
}

func (m *Model) promptReader(body *object, name, advice string) promptReader {
	return promptReader{m.Tokenizer, body, name, advice, ""}
}

// tokensOf reads a field that is text, or an array that mixes text and token ids.
func (m *Model) tokensOf(body *object, name string, options tokenizer.Options) []int32 {
	return m.promptReader(body, name, "").tokens(body.fields[name], options)
}

// promptsOf reads a field that is one prompt, as tokensOf takes it, or a list of them.
func (m *Model) promptsOf(body *object, name string, limit int) [][]int32 {
	return m.promptReader(body, name, "").prompts(limit)
}

func (r promptReader) prompts(limit int) (prompts [][]int32) {
	options := tokenizer.Options{AddSpecial: true, ParseSpecial: true}
	r.body.require(r.name)
	value, count := r.body.fields[r.name], 0
	for element := range elements(value) {
		if isNumber(element) {
			count = 0
			break
		}
		count++
	}
	switch {
	case count == 0:
		return [][]int32{r.tokens(value, options)}
	case count > limit:
		r.body.reject(r.name, "lists %d texts; the limit is %d", count, limit)
		return nil
	}
	for element := range elements(value) {
		prompts = append(prompts, r.tokens(element, options))
	}
	return prompts
}

// tokens adds special tokens only if text comes first.
func (r promptReader) tokens(value json.RawMessage, options tokenizer.Options) []int32 {
	tokens := []int32{}
	switch {
	case value == nil || string(value) == "null":
	case value[0] == '"':
		return r.add(nil, value, options)
	case !isArray(value):
		r.body.reject(r.name, "must be a string, or an array of strings and token ids")
	}
	for part := range elements(value) {
		if tokens = r.add(tokens, part, options); r.body.root.err != nil {
			return nil
		}
		options.AddSpecial = false
	}
	return tokens
}

// add appends the tokens of one string or id.
func (r promptReader) add(tokens []int32, part json.RawMessage, options tokenizer.Options) []int32 {
	if isNumber(part) {
		id, err := strconv.ParseFloat(string(part), 64)
		if err != nil {
			r.body.reject(r.name, "must be free of numbers that overflow")
		}
		if id < 0 || id >= float64(r.vocabulary.Size()) || id != float64(int32(id)) {
			r.body.reject(r.name, "has token %v, but the model's tokens are 0 to %d%s", id, r.vocabulary.Size()-1, r.advice)
			return nil
		}
		return append(tokens, int32(id))
	}
	var text string
	if part[0] != '"' || json.Unmarshal(part, &text) != nil {
		r.body.reject(r.name, "may hold only strings and token ids")
		return nil
	}
	if options.AddSpecial {
		text = r.prefix + text
	}
	if tokens == nil {
		return r.vocabulary.Encode(text, options)
	}
	return append(tokens, r.vocabulary.Encode(text, options)...)
}

func isNumber(raw json.RawMessage) bool { return bytes.ContainsAny(raw[:1], "-0123456789") }
