package convert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"mkbundle/internal/sniff"
	"mkbundle/internal/textfile"
	"mkbundle/internal/units"
)

// Folder holds a model's files, on this machine or on a server. The errors of
// its methods name the file.
type Folder interface {
	// String names the folder in messages.
	String() string
	// Size returns a file's size, and whether there is such a file.
	Size(name string) (int64, bool)
	// Head returns up to limit bytes from the start of a file, cheaply.
	Head(ctx context.Context, name string, limit int) ([]byte, error)
	// Fetch returns the path of the whole file on this machine.
	Fetch(ctx context.Context, name string) (string, error)
}

// Directory is a Folder on this machine.
type Directory string

// String implements Folder.
func (d Directory) String() string { return filepath.Clean(string(d)) }

// Size implements Folder.
func (d Directory) Size(name string) (int64, bool) {
	info, err := os.Stat(filepath.Join(string(d), name))
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}

// Head implements Folder.
func (d Directory) Head(_ context.Context, name string, limit int) ([]byte, error) {
	file, err := os.Open(filepath.Join(string(d), name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, _ := d.Size(name)
	head := make([]byte, min(int64(limit), size))
	if _, err := io.ReadFull(file, head); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return head, nil
}

// Fetch implements Folder.
func (d Directory) Fetch(_ context.Context, name string) (string, error) {
	return filepath.Join(string(d), name), nil
}

// maxSmallFileBytes limits the files that are read whole. The largest real
// tokenizers take about 35 MB.
const maxSmallFileBytes = 256 << 20

// reader reads a folder's small files, for as long as one plan is being made.
type reader struct {
	Folder
	ctx   context.Context
	paths []string // of the files read so far
}

func (r *reader) has(name string) bool {
	_, ok := r.Size(name)
	return ok
}

// errorf blames a file of the folder.
func (r *reader) errorf(name, format string, arguments ...any) error {
	return fmt.Errorf("%s/%s: %w", r, name, fmt.Errorf(format, arguments...))
}

func (r *reader) bytes(name string) ([]byte, error) {
	if size, _ := r.Size(name); size > maxSmallFileBytes {
		return nil, r.errorf(name, "its %s are over the limit of %s", units.Bytes(size), units.Bytes(maxSmallFileBytes))
	}
	path, err := r.Fetch(r.ctx, name)
	if err != nil {
		return nil, err
	}
	r.paths = append(r.paths, path)
	return os.ReadFile(path)
}

// text returns a file as UTF-8, whichever editor saved it.
func (r *reader) text(name string) ([]byte, error) {
	data, err := r.bytes(name)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, r.errorf(name, "%w (%w)", err, sniff.Mistake(data, "text"))
	}
	return text, nil
}

// json decodes a file into value. If there is no such file it does nothing.
func (r *reader) json(name string, value any) error {
	if !r.has(name) {
		return nil
	}
	text, err := r.text(name)
	if err != nil {
		return err
	}
	if err := decodeJSON(text, value); err != nil {
		return r.errorf(name, "%w", err)
	}
	return nil
}

func decodeJSON(text []byte, value any) error {
	if start := bytes.TrimSpace(text); len(start) > 0 && start[0] != '{' && start[0] != '[' {
		return sniff.Mistake(text, "JSON")
	}
	err := json.Unmarshal(text, value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%.80q has an unexpected value (%.40s)", wrong.Field, wrong.Value)
	}
	if err != nil {
		return fmt.Errorf("the JSON is damaged: %w", cmp.Or(textfile.CheckJSON(text), err))
	}
	return nil
}
