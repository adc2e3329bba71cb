package grammar

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strconv"
	"strings"

	"mkbundle/internal/textfile"
)

// An object keeps the order of its keys, which is the order of a reply's properties.
// The other values of a document are nil, bool, json.Number, string and []any.
type object struct {
	keys   []string
	values map[string]any
}

func (b *budget) readDocument(data []byte) any {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if err := textfile.CheckJSON(data); err != nil {
		fail("invalid JSON: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return b.readValue(decoder, 0)
}

func readToken(decoder *json.Decoder) json.Token {
	token, err := decoder.Token()
	if err != nil {
		fail("invalid JSON: %v", err)
	}
	return token
}

func (b *budget) readValue(decoder *json.Decoder, depth int) any {
	if depth > maxNesting {
		fail("it is nested more than %d deep", maxNesting)
	}
	token := readToken(decoder)
	// Besides objects, true and false may be schemas, and a list may be a value that becomes one.
	switch token.(type) {
	case json.Delim, bool:
		if b.objects++; b.objects > maxObjects {
			fail("it is too large: the limit is %d objects, lists and booleans", maxObjects)
		}
	}
	switch token {
	case json.Delim('['):
		list := []any{}
		for decoder.More() {
			list = append(list, b.readValue(decoder, depth+1))
		}
		readToken(decoder)
		return list
	case json.Delim('{'):
		o := &object{values: map[string]any{}}
		for decoder.More() {
			key, _ := readToken(decoder).(string)
			if _, ok := o.values[key]; !ok {
				o.keys = append(o.keys, key)
			}
			o.values[key] = b.readValue(decoder, depth+1)
		}
		readToken(decoder)
		return o
	default:
		return token
	}
}

// exact returns the value of a number, unless it has more digits than a float64 can reach.
func exact(value any) (*big.Rat, bool) {
	number, ok := value.(json.Number)
	if _, exponent, scaled := strings.Cut(strings.ToLower(string(number)), "e"); scaled {
		power, err := strconv.Atoi(exponent)
		ok = err == nil && max(power, -power) <= 400
	}
	if !ok || len(number) > 400 {
		return nil, false
	}
	return new(big.Rat).SetString(string(number))
}

// Quote returns text as a JSON string, with no more escapes than JSON demands.
func Quote(text string) string {
	var b strings.Builder
	b.WriteByte('"')
	for _, r := range text {
		b.WriteString(escape(r))
	}
	b.WriteByte('"')
	return b.String()
}

func escape(r rune) string {
	const hex = "0123456789abcdef"
	if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
		return `\` + `"\bfnrt`[i:i+1]
	}
	if r < ' ' {
		return string([]byte{'\\', 'u', '0', '0', hex[r>>4], hex[r&15]})
	}
	return string(r)
}
