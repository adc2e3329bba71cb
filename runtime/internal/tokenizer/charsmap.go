package tokenizer

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A charsMap is SentencePiece's compiled normalizer, usually NFKC. In a file it is the
// size of a double-array trie, the trie, and replacements that each end with a zero byte.
// The zero value replaces nothing.
type charsMap struct {
	units        []uint32
	replacements string
}

func parseCharsMap(data []byte) (charsMap, error) {
	if len(data) == 0 {
		return charsMap{}, nil
	}
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return charsMap{}, errors.New("its trie ends past its end")
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	m := charsMap{make([]uint32, end/4-1), string(data[end:])}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(data[4+4*i:])
	}
	return m, nil
}

// find returns the replacement for the shortest key that text starts with.
func (m *charsMap) find(text string) (replacement string, found bool) {
	// A unit has its label in the low byte, then a bit for a leaf below it, then the offset
	// of its children. A leaf has the top bit, and in the others a replacement's place.
	const leaf, hasLeaf = 1 << 31, 1 << 8
	unit := func(at uint32) uint32 {
		if int64(at) >= int64(len(m.units)) {
			return math.MaxUint32
		}
		return m.units[at]
	}
	offset := func(u uint32) uint32 { return u >> 10 << (u & (1 << 9) >> 6) }
	at := offset(unit(0))
	for _, b := range []byte(text) {
		at ^= uint32(b)
		u := unit(at)
		if b == 0 || u&(leaf|0xff) != uint32(b) {
			break
		}
		at ^= offset(u)
		if start := int64(unit(at) &^ leaf); u&hasLeaf != 0 && start < int64(len(m.replacements)) {
			replacement, _, _ = strings.Cut(m.replacements[start:], "\x00")
			return replacement, true
		}
	}
	return "", false
}

// apply normalizes as Hugging Face does, which is how the embedding models were tuned: a
// short grapheme cluster is replaced whole if it starts with a key, and any other by character.
func (m *charsMap) apply(text string) string {
	const longestCluster = 5
	var out strings.Builder
	out.Grow(len(text))
	for text != "" {
		cluster := text[:1]
		if text[0] >= utf8.RuneSelf || text[0] == '\r' || len(text) > 1 && text[1] >= utf8.RuneSelf {
			cluster, _, _, _ = uniseg.FirstGraphemeClusterInString(text, -1)
		}
		text = text[len(cluster):]
		if replacement, found := m.find(cluster); found && len(cluster) <= longestCluster {
			out.WriteString(replacement)
			continue
		}
		for at, r := range cluster {
			character := cluster[at : at+utf8.RuneLen(r)]
			if replacement, found := m.find(character); found {
				character = replacement
			}
			out.WriteString(character)
		}
	}
	return out.String()
}
