// Package textfile reads a text the same whichever editor saved it.
package textfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 64 << 20

// Read returns a whole text: without a byte order mark, with Unix line ends, and
// as in llama.cpp without its last newline.
func Read(source io.Reader) (string, error) {
	var b strings.Builder
	if _, err := io.Copy(&b, io.LimitReader(NewReader(source), maxBytes+1)); err != nil {
		return "", err
	}
	text := b.String()
	switch {
	case len(text) > maxBytes:
		return "", fmt.Errorf("it is larger than the limit of %d MiB", maxBytes>>20)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", errors.New("it is not Unicode text; save it as UTF-8")
	}
	return strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), nil
}

// ReadFile is Read for a file. Its errors name the file.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	var text string
	if err == nil {
		defer file.Close()
		text, err = Read(file)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, err)
	}
	return text, nil
}

// NewReader drops a byte order mark, and decodes UTF-16 if the mark says so.
func NewReader(source io.Reader) io.Reader { return &reader{source: source} }

type reader struct {
	source, decoded io.Reader
}

func (r *reader) Read(p []byte) (int, error) {
	if r.decoded == nil {
		buffered := bufio.NewReader(r.source)
		first, err := buffered.Peek(1)
		if err != nil {
			return 0, err
		}
		r.decoded = buffered
		// The decoder waits for three bytes, which would hold back a short first
		// line on a pipe. So it only gets input that may start with a mark.
		if first[0] == 0xEF || first[0] >= 0xFE {
			r.decoded = transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
		}
	}
	return r.decoded.Read(p)
}
