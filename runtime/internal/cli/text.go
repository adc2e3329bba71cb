package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"mkbundle/internal/textfile"
	"mkbundle/runtime/internal/tui"
)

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

func (s textSource) read(ctx context.Context, from files) (string, error) {
	if !s.isFile {
		return s.value, nil
	}
	return readText(ctx, s.value, from)
}

// files is where paths lead, besides the disk.
type files struct {
	stdin   io.Reader
	members fs.FS // nil outside a bundle
}

func (a *app) files() files { return files{a.Stdin, a.Members} }

// open takes "-" as standard input. As in llamafile, /zip/NAME is a member of
// the bundle, and so is a name that the disk does not have.
func (f files) open(path string) (io.ReadCloser, error) {
	if path == "-" || path == "/dev/stdin" {
		return io.NopCloser(f.stdin), nil
	}
	if name, ok := strings.CutPrefix(path, "/zip/"); ok && f.members != nil {
		return f.members.Open(name)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && f.members != nil {
		if member, err := f.members.Open(path); err == nil {
			return member, nil
		}
	}
	return file, err
}

// readInput returns the text of -p or -f, or else standard input.
func (a *app) readInput(ctx context.Context) (string, error) {
	source := a.options.prompt.source
	if !source.given && tui.IsTerminal(a.Stdin) {
		return "", fmt.Errorf("%s needs a text: give -p TEXT or -f FILE, or pipe it in", a.options.mode.name)
	}
	if !source.given {
		source = textSource{value: "-", isFile: true}
	}
	return source.read(ctx, a.files())
}

// readText returns a file's text, unless ctx ends first.
func readText(ctx context.Context, path string, from files) (string, error) {
	var text string
	// A read from a pipe or a terminal cannot be cancelled, only abandoned.
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = readTextNow(path, from)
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

func readTextNow(path string, from files) (string, error) {
	source, err := from.open(path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	return textfile.Read(source)
}
