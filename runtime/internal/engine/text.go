package engine

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A replyText turns the pieces of tokens into text that is safe to show. It holds
// back the start of a character or a stop string until more pieces settle it.
type replyText struct {
	stops   []string
	stopped string // the stop string that was found
	// While it is unstoppable, stop strings are text like any other.
	unstoppable bool

	minIndent int
	indent    int  // of the last line
	inIndent  bool // the last line is not the first, and has only its indentation so far
	outdented bool // a line had less than minIndent, and the text ends before its first character

	text     strings.Builder // valid UTF-8
	released int             // bytes of text
	partial  []byte          // the start of a character
}

func newReplyText(stops []string) replyText {
	return replyText{stops: slices.DeleteFunc(slices.Clone(stops), func(stop string) bool { return stop == "" })}
}

// add takes the next piece and returns the text that it settles. With the last
// piece, everything is settled.
func (t *replyText) add(piece string, last bool) string {
	for i := 0; i < len(piece) && t.keepsIndent(piece[i]); i++ {
		t.addByte(piece[i])
	}
	last = last || t.outdented
	if last && len(t.partial) > 0 {
		t.text.WriteRune(utf8.RuneError)
	}
	held := t.text.String()[t.released:]
	end := len(held)
	for _, stop := range t.stops {
		if i := strings.Index(held, stop); i >= 0 && i < end && !t.unstoppable {
			end, t.stopped = i, stop
		}
	}
	if t.stopped == "" && !last && !t.unstoppable {
		end = t.possibleStop(held)
	}
	t.released += end
	return held[:end]
}

// keepsIndent reports whether the next byte leaves its line indented enough. As in llama.cpp, an empty line is not.
func (t *replyText) keepsIndent(b byte) bool {
	switch {
	case t.inIndent && (b == ' ' || b == '\t'):
		t.indent++
	case t.inIndent && t.indent < t.minIndent:
		t.outdented = true
	default:
		t.indent, t.inIndent = 0, b == '\n'
	}
	return !t.outdented
}

// addByte replaces each broken character by one U+FFFD, as Unicode recommends.
func (t *replyText) addByte(b byte) {
	t.partial = append(t.partial, b)
	if !utf8.FullRune(t.partial) {
		return
	}
	r, size := utf8.DecodeRune(t.partial)
	t.text.WriteRune(r)
	interrupted := size < len(t.partial)
	t.partial = t.partial[:0]
	if interrupted {
		t.addByte(b)
	}
}

// possibleStop returns where the longest ending of text that begins a stop
// string starts, or the length of text.
func (t *replyText) possibleStop(text string) int {
	for i := range text {
		for _, stop := range t.stops {
			if strings.HasPrefix(stop, text[i:]) {
				return i
			}
		}
	}
	return len(text)
}
