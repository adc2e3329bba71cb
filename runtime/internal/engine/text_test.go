package engine

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// The expectations are Python's bytes.decode(errors="replace").
func TestBrokenCharactersAreReplaced(t *testing.T) {
	for bytes, want := range map[string]string{
		"a\xf0\x9f\x98\x80b":     "a😀b",
		"a\xf0\x9f\x98b":         "a\uFFFDb",
		"\xe2\x82\xe2\x82\xac":   "\uFFFD€",
		"\x80\xbf":               "\uFFFD\uFFFD",
		"\xed\xa0\x80":           "\uFFFD\uFFFD\uFFFD",
		"\xc0\xaf\xef\xbf\xbd":   "\uFFFD\uFFFD\uFFFD",
		"a\xf1\x80\x80\xe1\x80b": "a\uFFFD\uFFFDb",
		"a\xe2\x82":              "a\uFFFD",
	} {
		for cut := range len(bytes) + 1 {
			var text replyText
			if got := text.add(bytes[:cut], false) + text.add(bytes[cut:], true); got != want {
				t.Errorf("%q cut at %d gives %q, want %q", bytes, cut, got, want)
			}
		}
	}
}

func TestEverySplitStopsAtTheSamePlace(t *testing.T) {
	letters := rapid.RuneFrom([]rune("ab€😀"))
	rapid.Check(t, func(t *rapid.T) {
		whole, stop := rapid.StringOf(letters).Draw(t, "text"), rapid.StringOfN(letters, 1, 4, -1).Draw(t, "stop")
		want, _, found := strings.Cut(whole, stop)

		text, got := newReplyText([]string{"unsaid", stop}), ""
		for rest := whole; rest != "" && text.stopped == ""; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			part := text.add(rest[:size], size == len(rest))
			got, rest = got+part, rest[size:]
			if held := len(whole) - len(rest) - len(got); !utf8.ValidString(part) || text.stopped == "" && held >= len(stop)+utf8.UTFMax {
				t.Fatalf("released %q and held %d bytes", part, held)
			}
		}
		if got != want || (text.stopped == stop) != found {
			t.Fatalf("got %q, stopped by %q; want %q", got, text.stopped, want)
		}
	})
}

func TestTheEarliestStopInAPieceWins(t *testing.T) {
	text := newReplyText([]string{"c", "b"})
	if got := text.add("abc", false); got != "a" || text.stopped != "b" {
		t.Errorf("got %q, stopped by %q", got, text.stopped)
	}
}
