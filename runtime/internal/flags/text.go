package flags

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"mkbundle/internal/textfile"
)

// A Text is a text given either in place or as a file. Its two flags
// share it, so that the later one overrides the earlier.
type Text struct {
	value         string
	isFile, given bool
}

func (s *Text) setText(text string) error {
	*s = Text{value: text, given: true}
	return nil
}

func (s *Text) setFile(path string) error {
	*s = Text{value: path, isFile: true, given: true}
	return nil
}

// Given reports whether either flag was used.
func (s Text) Given() bool { return s.given }

// Read returns the text.
func (s Text) Read(ctx context.Context, from Files) (string, error) {
	if !s.isFile {
		return s.value, nil
	}
	return from.Read(ctx, s.value)
}

// Files are where paths lead, besides the disk.
type Files struct {
	Stdin   io.Reader
	Members fs.FS // nil outside a bundle

	// remembered has the texts that have been read, by path, unless it is nil.
	remembered map[string]string
}

const memberPrefix = "/zip/"

// Once returns Files that read each path of the disk once, since several models
// may name the same one, and a pipe gives its text only to the first reader.
func (f Files) Once() Files {
	f.remembered = map[string]string{}
	return f
}

// open takes "-" as standard input. As in llamafile, /zip/NAME is a member of
// the bundle, and so is a name that the disk does not have.
func (f Files) open(path string) (io.ReadCloser, error) {
	if path == "-" || path == "/dev/stdin" {
		return io.NopCloser(f.Stdin), nil
	}
	if name, ok := strings.CutPrefix(path, memberPrefix); ok && f.Members != nil {
		return f.Members.Open(name)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && f.Members != nil {
		if member, err := f.Members.Open(path); err == nil {
			return member, nil
		}
	}
	return file, err
}

// Open is for a text that is too long to hold. A named pipe may keep it waiting until ctx ends.
func (f Files) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	var source io.ReadCloser
	err := await(ctx, path, func() (err error) {
		source, err = f.open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return source, nil
}

// Read returns a file's text, unless ctx ends first.
func (f Files) Read(ctx context.Context, path string) (string, error) {
	text, known := f.remembered[path]
	if known {
		return text, nil
	}
	var read string
	err := await(ctx, path, func() (err error) {
		read, err = f.readNow(path)
		return err
	})
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); f.remembered != nil && (err == nil || path == "-") {
		f.remembered[path] = read
	}
	return read, nil
}

// await waits for the reading of a path. A read from a pipe or a terminal cannot be cancelled, only abandoned.
func await(ctx context.Context, path string, read func() error) error {
	done := make(chan error, 1)
	go func() { done <- read() }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathError.Err
		}
		if err != nil {
			return fmt.Errorf("cannot read %q: %w", path, err)
		}
		return nil
	}
}

func (f Files) readNow(path string) (string, error) {
	source, err := f.open(path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	return textfile.Read(source)
}
