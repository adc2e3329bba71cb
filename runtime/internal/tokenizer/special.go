package tokenizer

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// specials finds the tokens that are matched by their spelling, before any merging.
type specials struct {
	spellings stringList
	sorted    []special // by spelling, so that a range of it is a node of a trie
	starts    [256]bool // the first bytes of the spellings
}

type special struct {
	id        int32
	control   bool // matched only with ParseSpecial
	guarded   bool // never matched in untrusted text
	eatsSpace bool // takes the white space after it along
}

func newSpecials(v *vocabulary, spellings stringList) specials {
	s := specials{spellings: spellings}
	for id, k := range v.kinds {
		spelling := spellings.at(int32(id))
		control := k == kindControl || k == kindUnknown
		if spelling == "" || !control && k != kindUserDefined {
			continue
		}
		s.starts[spelling[0]] = true
		s.sorted = append(s.sorted, special{
			id:        int32(id),
			control:   control,
			guarded:   control || looksLikeControl(spelling),
			eatsSpace: v.isPhi3 && spelling != "<unk>" && spelling != "<s>" && spelling != "<|endoftext|>",
		})
	}
	slices.SortStableFunc(s.sorted, func(a, b special) int { return cmp.Compare(spellings.at(a.id), spellings.at(b.id)) })
	s.sorted = slices.CompactFunc(s.sorted, func(a, b special) bool { return spellings.at(a.id) == spellings.at(b.id) })
	return s
}

// looksLikeControl recognizes the turn markers that older converters left with another type.
func looksLikeControl(token string) bool {
	return strings.HasPrefix(token, "<|") && strings.HasSuffix(token, "|>") ||
		strings.HasPrefix(token, "<｜") && strings.HasSuffix(token, "｜>") ||
		token == "<start_of_turn>" || token == "<end_of_turn>"
}

// next returns the leftmost, longest special token in text[from:] and the range
// that it takes up, or none and an empty range at the end of the text.
func (s *specials) next(text string, from int, o Options) (id int32, start, end int) {
	for start = from; start < len(text); start++ {
		if !s.starts[text[start]] {
			continue
		}
		if found, end := s.longest(text, start, o); end > start {
			if found.eatsSpace {
				end = len(text) - len(strings.TrimLeft(text[end:], " \t\n\v\f\r"))
			}
			return found.id, start, end
		}
	}
	return none, len(text), len(text)
}

// longest returns the longest token that o allows at text[start:]; end is start if there is none.
func (s *specials) longest(text string, start int, o Options) (found special, end int) {
	end = start
	candidates := s.sorted
	for depth := 0; len(candidates) > 0 && start+depth < len(text); depth++ {
		// Every candidate starts with text[start:start+depth] and is longer than that.
		byteAt := func(i int) byte { return s.spellings.at(candidates[i].id)[depth] }
		next := text[start+depth]
		first := sort.Search(len(candidates), func(i int) bool { return byteAt(i) >= next })
		last := sort.Search(len(candidates), func(i int) bool { return byteAt(i) > next })
		candidates = candidates[first:last]
		if len(candidates) == 0 || len(s.spellings.at(candidates[0].id)) > depth+1 {
			continue
		}
		if o.allows(candidates[0], start, start+depth+1) {
			found, end = candidates[0], start+depth+1
		}
		candidates = candidates[1:]
	}
	return found, end
}

func (o Options) allows(token special, start, end int) bool {
	if token.control && !o.ParseSpecial {
		return false
	}
	return !token.guarded || o.Untrusted == nil || !o.Untrusted(start, end)
}
