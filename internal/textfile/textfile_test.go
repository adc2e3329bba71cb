package textfile

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestTextAsEditorsSaveIt(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":     "é\n😀",
		"newline":   "é\n😀\n",
		"BOM, CRLF": "\xef\xbb\xbfé\r\n😀\r\n",
		"UTF-16LE":  "\xff\xfe\xe9\x00\r\x00\n\x00\x3d\xd8\x00\xde",
		"UTF-16BE":  "\xfe\xff\x00\xe9\x00\n\xd8\x3d\xde\x00\x00\n",
	} {
		if got, err := Read(iotest.OneByteReader(strings.NewReader(saved))); got != "é\n😀" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestTextRefusals(t *testing.T) {
	for _, c := range []struct {
		input io.Reader
		want  string
	}{
		{strings.NewReader("caf\xe9 au lait"), "save it as UTF-8"},
		{strings.NewReader("h\x00i\x00"), "save it as UTF-8"},
		{endless{}, "limit of 64 MiB"},
	} {
		if _, err := Read(c.input); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
