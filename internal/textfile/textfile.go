// Package textfile reads a text the same whichever editor saved it.
package textfile

import (
	"bufio"
	"bytes"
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

// MaxBytes is the most that Read takes.
const MaxBytes = 64 << 20

// Read returns a whole text: without a byte order mark, with Unix line ends, and
// as in llama.cpp without its last newline.
func Read(source io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(source, MaxBytes+1))
	if err == nil && len(data) > MaxBytes {
		err = fmt.Errorf("it is larger than the limit of %d MiB", MaxBytes>>20)
	}
	if err == nil {
		data, err = Decode(data)
	}
	if err != nil {
		return "", err
	}
	return strings.TrimSuffix(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n"), nil
}

// Decode returns a text as UTF-8 without a byte order mark, and changes nothing else.
func Decode(data []byte) (text []byte, err error) {
	text, hasMark := bytes.CutPrefix(data, []byte("\ufeff"))
	if !hasMark && len(data) > 0 && data[0] >= 0xFE {
		text, err = io.ReadAll(NewReader(bytes.NewReader(data)))
	}
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not Unicode text; save it as UTF-8")
	}
	return text, nil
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
