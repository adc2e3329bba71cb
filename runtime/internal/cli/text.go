package cli

import (
	"bufio"
	"context"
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

// maxTextBytes bounds a file of text, which is read whole.
const maxTextBytes = 64 << 20

// A textSource is a text given either in place or as a file. Its two flags
// share it, so that the later one overrides the earlier.
type textSource struct {
	value         string
	isFile, given bool
}

func (s *textSource) setText(text string) error {
	*s = textSource{value: text, given: true}
	return nil
}

func (s *textSource) setFile(path string) error {
	*s = textSource{value: path, isFile: true, given: true}
	return nil
}

func (s textSource) read(ctx context.Context, stdin io.Reader) (string, error) {
	if !s.isFile {
		return s.value, nil
	}
	return readText(ctx, s.value, stdin)
}

// readText returns a file's text, the same whichever editor saved it: without a
// byte order mark, with Unix line ends, and as in llama.cpp without its last
// newline. The path "-" is standard input.
func readText(ctx context.Context, path string, stdin io.Reader) (string, error) {
	var text string
	// A read from a pipe or a terminal cannot be cancelled, only abandoned.
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = readTextNow(path, stdin)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		var pathError *fs.PathError
		if errors.As(err, &pathError) {
			err = pathError.Err
		}
		if err != nil {
			return "", fmt.Errorf("cannot read %q: %w", path, err)
		}
		return text, nil
	}
}

func readTextNow(path string, stdin io.Reader) (string, error) {
	source := stdin
	if path != "-" && path != "/dev/stdin" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		source = file
	}
	var b strings.Builder
	if _, err := io.Copy(&b, io.LimitReader(&textReader{source: source}, maxTextBytes+1)); err != nil {
		return "", err
	}
	text := b.String()
	switch {
	case len(text) > maxTextBytes:
		return "", fmt.Errorf("it is larger than the limit of %d MiB", maxTextBytes>>20)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", errors.New("it is not Unicode text; save it as UTF-8")
	}
	return strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), nil
}

// A textReader drops a byte order mark, and decodes UTF-16 if the mark says so.
type textReader struct {
	source, decoded io.Reader
}

func (r *textReader) Read(p []byte) (int, error) {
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
