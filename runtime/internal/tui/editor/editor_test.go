package editor

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const arrowUp, arrowDown, arrowLeft = "\x1b[A", "\x1b[B", "\x1b[D"

// onKeys returns an editor with rows of nine columns. The keys arrive a byte at a time.
func onKeys(keys string) *Editor {
	return &Editor{
		keys:       bufio.NewReader(iotest.OneByteReader(strings.NewReader(keys))),
		screen:     screen{output: io.Discard, size: func() (int, int) { return 12, 4 }},
		Unfinished: func(text string) bool { return strings.HasSuffix(text, ",") },
		Complete: func(text string) (int, []string) {
			return 0, slices.DeleteFunc([]string{"/aé", "/aè", "/bye"}, func(c string) bool { return !strings.HasPrefix(c, text) })
		},
	}
}

func TestEditing(t *testing.T) {
	for keys, want := range map[string]string{
		"a👩‍🔬🇵🇹e\u0301\x7f\x7f\r":                         "a👩‍🔬",
		"語👩‍🔬b" + arrowLeft + "\x1bOD\x1b[3~x\r":          "語xb",
		"one two\x17\x01\x19 \x05!\r":                     "two one !",
		"one two three\x1bb\x1bb\x0b\r":                   "one ",
		"one two\x01\x1bf\x15\x04\r":                      "two",
		"dropped\x03kept\r":                               "kept",
		"a\x1b\rb,\rc\x01\x7f\r":                          "a\nb,c",
		"\x1bx\x1b[15;2~y\r":                              "xy",
		pasteStart + "a\r\n\tb~\r\x03c" + pasteEnd + "\r": "a\n\tb~\nc",
		"/\t\t/b\x01\x04\x05\r":                           "/b",
		"/b\t\r":                                          "/bye",
		"/a\t\r":                                          "/a",

		"one\rtwo\rtwo\r" + arrowUp + arrowUp + arrowUp + "\r": "one",
		"one\rdraft" + arrowUp + arrowDown + "\r":              "draft",
		"語語語\x1b\rabc" + arrowUp + "x\r":                       "語x語語\nabc",
		"123456789abcdefghi" + arrowUp + "x\r":                 "12345678x9abcdefghi",
	} {
		got, e := "", onKeys(keys)
		for text, err := e.edit(""); err == nil; text, err = e.edit("") {
			got = text
		}
		if got != want {
			t.Errorf("%q gave %q, want %q", keys, got, want)
		}
	}
}

func TestKeysThatEndAnEmptyLine(t *testing.T) {
	for keys, want := range map[string]error{"\x03\r": ErrInterrupted, "\x04\r": io.EOF} {
		if _, err := onKeys(keys).edit(""); !errors.Is(err, want) {
			t.Errorf("%q gave %v", keys, err)
		}
	}
}

func TestAWideCharacterIsNotSplitOverRows(t *testing.T) {
	text := "語語語語語\t👩‍🔬"
	l := onKeys("").screen.layout(buffer{text: text, cursor: len(text)})
	if want := []row{{"語語語語", 0}, {"語\t👩‍🔬", 12}}; !slices.Equal(l.rows, want) || l.row != 1 || l.column != 8 {
		t.Errorf("got %+v", l)
	}
}

func TestATallTextIsDrawnWithinTheScreen(t *testing.T) {
	var output strings.Builder
	s := onKeys("").screen
	s.output = &output
	s.draw(buffer{text: "a\nb\nc\nd\ne\nf\ng", cursor: 6})
	if want := "\r  \x1b[Jb\r\n  c\r\n  d\r\n  e\x1b[1A\r\x1b[2C"; output.String() != want {
		t.Errorf("got %q, want %q", output.String(), want)
	}
}
