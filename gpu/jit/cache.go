package jit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"mkbundle/internal/cachedir"
)

// A Cache is where compiled kernels are kept. Its files are run as code, so it
// uses only folders that no other user can change.
//
// An entry NAME comes with NAME.json, which holds its hash and is written last,
// NAME.log and NAME.lock.
type Cache struct {
	// readable folders are searched in order. They end with dir, the first one
	// that can be written, if there is one.
	readable []string
	dir      string
	problem  error
}

// OpenCache opens the folder "gpu" in dir, or by default in $MKBUNDLE_CACHE or
// mkbundle's part of the user's cache folder. Where that cannot be written it goes
// on to the default, then to a private folder among the temporary files.
func OpenCache(dir string) *Cache {
	var candidates []string
	if dir != "" {
		candidates = append(candidates, filepath.Join(dir, "gpu"))
	}
	if usual, err := cachedir.Path("gpu"); err == nil {
		candidates = append(candidates, usual)
	}
	candidates = append(candidates, filepath.Join(os.TempDir(), fmt.Sprint("mkbundle-gpu-", os.Getuid())))

	c := &Cache{}
	for _, candidate := range candidates {
		folder, err := privateFolder(candidate)
		if err == nil {
			c.readable = append(c.readable, folder)
			err = checkWritable(folder)
		}
		if err == nil {
			c.dir = folder
			break
		}
		if c.problem == nil {
			if pathError, ok := errors.AsType[*os.PathError](err); ok {
				err = pathError.Err
			}
			c.problem = fmt.Errorf("cannot keep kernels in %s: %w; name another folder with --cache-dir", candidate, err)
		}
	}
	return c
}

// Dir returns the folder that takes new entries, or "" if there is none. The error
// says why that is not the folder of first choice.
func (c *Cache) Dir() (string, error) { return c.dir, c.problem }

// privateFolder makes the folder if needed, and returns its absolute path without
// links, which nobody else can then redirect.
func privateFolder(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	return path, checkPrivate(path)
}

// find returns the entry, or nil if it is missing or damaged.
func (c *Cache) find(name string) *Entry {
	for _, folder := range c.readable {
		path := filepath.Join(folder, name)
		var entry Entry
		record, err := os.ReadFile(path + ".json")
		if err != nil || json.Unmarshal(record, &entry) != nil {
			continue
		}
		if sum, err := hashFile(path); err == nil && sum == entry.SHA256 {
			// The folder may have been moved since.
			entry.Path, entry.Log = path, path+".log"
			return &entry
		}
	}
	return nil
}

// store moves a compiled file into the cache. Nothing is synced, since find takes
// what a crash leaves for damage.
func (c *Cache) store(name, compiled string, compiler Compiler) (*Entry, error) {
	sum, err := hashFile(compiled)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(c.dir, name)
	entry := &Entry{Path: path, Log: path + ".log", Compiler: compiler, SHA256: sum}
	record, err := json.MarshalIndent(entry, "", "  ")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(compiled+".json", record, 0o600); err != nil {
		return nil, err
	}
	for _, suffix := range []string{"", ".json"} {
		if err := os.Rename(compiled+suffix, path+suffix); err != nil {
			return nil, err
		}
	}
	entry.Fresh = true
	return entry, nil
}

func hashFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	return fmt.Sprintf("%x", sha256.Sum256(data)), err
}

// lock waits for the right to build the entry. The system releases the lock when
// its holder dies, so none is ever stale.
func (c *Cache) lock(ctx context.Context, name string, r Request) (unlock func(), err error) {
	lock := flock.New(filepath.Join(c.dir, name+".lock"))
	// On a file system without locks every process builds for itself.
	if locked, err := lock.TryLock(); !locked && err == nil {
		defer showProgress(r.Progress, "waiting for another process to compile the GPU kernels for "+r.Target)()
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return nil, fmt.Errorf("another process that compiles for %s: %w", r.Target, cmp.Or(context.Cause(ctx), err))
		}
	}
	return func() { lock.Close() }, nil
}
