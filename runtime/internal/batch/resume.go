package batch

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/gofrs/flock"
)

// A File is an output that a later run can go on with.
type File struct {
	*os.File
	lock *flock.Flock // nil for a pipe or a device, which cannot be resumed
}

// OpenFile opens or creates an output, and changes nothing in it. No other run may have it open.
func OpenFile(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		return &File{File: file}, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	f := &File{file, flock.New(path)}
	if runtime.GOOS == "windows" { // A lock there would keep this process out too.
		f.lock = flock.New(path + ".mkbundle-lock")
	}
	// A file system without locks is no reason to refuse.
	if locked, err := f.lock.TryLock(); err == nil && !locked {
		file.Close()
		return nil, fmt.Errorf("another batch is writing %s", path)
	}
	return f, nil
}

// Close lets another run have the file.
func (f *File) Close() (err error) {
	if f.lock != nil {
		err = errors.Join(f.Sync(), f.lock.Close())
		if f.lock.Path() != f.Name() {
			os.Remove(f.lock.Path())
		}
	}
	return errors.Join(err, f.File.Close())
}

// Resume skips the lines of input that the file has records of, and leaves the file ready for
// the next. It drops only what a kill has left of a record, and refuses any other content.
func (j *Job) Resume(ctx context.Context, input *Lines, f *File) (done Tally, err error) {
	if f.lock == nil {
		return done, nil
	}
	const remedy = "name another file with -o, or delete it to start again"
	var end int64
	for records := bufio.NewReader(f); ctx.Err() == nil; {
		opening := fmt.Appendf(nil, `{"line":%d,`, done.Done+1)
		start, _ := records.Peek(len(opening))
		// A file can end in zeros after a loss of power.
		if start = bytes.TrimRight(start, "\x00"); !bytes.HasPrefix(opening, start) {
			return done, fmt.Errorf("line %d of %s is not a batch's answer to that line; %s", done.Done+1, f.Name(), remedy)
		}
		text, err := records.ReadBytes('\n')
		if errors.Is(err, io.EOF) && (len(start) == len(opening) || len(bytes.TrimRight(text, "\x00")) == len(start)) {
			done.Resumed = done.Done
			if _, err = f.Seek(end, io.SeekStart); err == nil && len(text) > 0 {
				err = f.Truncate(end)
			}
			return done, err
		} else if err != nil && !errors.Is(err, io.EOF) {
			return done, err
		}
		var r record
		if json.Unmarshal(text, &r) != nil {
			return done, fmt.Errorf("line %d of %s is damaged; %s", done.Done+1, f.Name(), remedy)
		}
		switch l, err := input.next(); {
		case errors.Is(err, io.EOF):
			return done, fmt.Errorf("%s answers more than the %d lines of this input; %s", f.Name(), done.Done, remedy)
		case err != nil:
			return done, err
		case r.Check != j.check(l):
			return done, fmt.Errorf("line %d of %s was written for another input, model, prompt or schema; %s", l.number, f.Name(), remedy)
		}
		done.add(r)
		end += int64(len(text))
	}
	return done, ctx.Err()
}
