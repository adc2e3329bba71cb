package editor

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatCountsAsAPaste(t *testing.T) {
	long := strings.Repeat("word\t", 20_000)
	for name, c := range map[string]struct {
		busy bool
		// Each of writes comes a millisecond after the last, and "" stands for a pause.
		writes, want []string
	}{
		"lines during a reply":  {true, []string{"one\r", "/clear\r", "two", "", "\r"}, []string{"one\n/clear\ntwo"}},
		"typed during a reply":  {true, []string{"a", "", "\r", "", "/stats\r"}, []string{"a", "/stats"}},
		"a script at a prompt":  {false, []string{"Hello\r/exit\r"}, []string{"Hello", "/exit"}},
		"long, at a prompt":     {false, []string{long, "\r/clear\r\n", long + "\r"}, []string{long + "\n/clear\n" + long}},
		"marked, with pauses":   {true, []string{"\x1b[20", "", "0~a\rb", "", "c\rd", "", pasteEnd + "\r"}, []string{"a\nbc\nd"}},
		"keys among many bytes": {false, []string{strings.Repeat("é", 5000) + "\x7f\r"}, []string{strings.Repeat("é", 4999)}},
	} {
		synctest.Test(t, func(t *testing.T) {
			reader, writer := io.Pipe()
			e := onKeys("")
			e.source = newSource(reader, false)
			e.source.ctx, e.keys = t.Context(), bufio.NewReader(e.source)
			e.source.busy.Store(c.busy)
			for _, text := range c.writes {
				if _, _ = io.WriteString(writer, text); text == "" {
					time.Sleep(time.Second)
				}
				time.Sleep(time.Millisecond)
			}
			writer.Close()
			var got []string
			for text, err := e.edit(""); err == nil; text, err = e.edit("") {
				got = append(got, text)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: got %.40q, want %.40q", name, got, c.want)
			}
		})
	}
}

func TestTextThatHasComeIsOneKey(t *testing.T) {
	input := bufio.NewReader(strings.NewReader("a語b\rc\xe8"))
	for _, want := range []key{{typed, "a語b"}, {enter, ""}, {typed, "c"}} {
		if got, err := readKey(input); got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}
