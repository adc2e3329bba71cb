package tokenizer

// An encoding is one call of Encode: the ids so far, and scratch space.
type encoding struct {
	ids   []int32
	limit int // zero for none
	merger
	path []pathEnd // of a Unigram search, by place in the word
}

func (e *encoding) add(id int32) { e.ids = append(e.ids, id) }

// full reports whether the rest of the text may be left out.
func (e *encoding) full() bool { return e.limit > 0 && len(e.ids) > e.limit }

// clip cuts a word where it is sure to have filled the encoding, if each of its
// bytes ends up in a token of at most longest bytes.
func (e *encoding) clip(word string, longest int) string {
	if room := max(e.limit-len(e.ids), 0); e.limit > 0 && room < len(word)/max(longest, 1) {
		return word[:(room+1)*max(longest, 1)]
	}
	return word
}
