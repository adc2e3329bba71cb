package hub

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"mkbundle/internal/mmap"
	"mkbundle/internal/units"
)

var errWrongContent = errors.New("the download does not match the size and hash that the server lists; try again")

// blob is a file of a repository, and its place in the cache.
type blob struct {
	entry
	repository *Repository
	address    *url.URL
	digest     string
	path       string // named by digest; there only once it has been checked
}

// Fetch returns the path of an intact copy of a file, and downloads it if need be.
// A download that is cut short is resumed, also by a later process.
func (r *Repository) Fetch(ctx context.Context, name string) (path string, err error) {
	b, err := r.blob(name)
	if err == nil {
		path, err = b.findCached(ctx)
	}
	if err == nil && path == "" {
		path, err = b.fetch(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("%s/%s: %w", r, name, err)
	}
	return path, nil
}

// Head returns up to limit bytes from the start of a file without downloading
// the rest, and so without checking its hash, unless the file is in a cache.
func (r *Repository) Head(ctx context.Context, name string, limit int) (head []byte, err error) {
	b, err := r.blob(name)
	if err == nil {
		head, err = b.head(ctx, min(int64(limit), b.Size))
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%s: %w", r, name, err)
	}
	return head, nil
}

func (r *Repository) blob(name string) (*blob, error) {
	e, ok := r.files[name]
	if !ok || !fs.ValidPath(name) {
		return nil, errors.New("the repository has no such file")
	}
	b := &blob{entry: e, repository: r, digest: cmp.Or(e.LFS.OID, e.OID)}
	// The hub masks the hashes of a gated model. The check also keeps a server
	// from choosing paths on this machine.
	if !e.unhashed && !isHex(b.digest, 2*b.newHash().Size()) {
		return nil, fmt.Errorf("the server does not give the file's hash; %s", r.client.accessHint())
	}
	escaped := strings.ReplaceAll(url.PathEscape(name), "%2F", "/")
	b.address = r.client.endpoint.JoinPath(r.reference.Repository, "resolve", url.PathEscape(cmp.Or(r.commit, r.revision())), escaped)
	b.path = filepath.Join(r.folder, b.digest)
	return b, nil
}

// newHash returns the hash that the listing uses for this file.
func (b *blob) newHash() hash.Hash {
	if b.LFS.OID != "" {
		return sha256.New()
	}
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00", b.Size)
	return sum
}

func (b *blob) matches(sum hash.Hash) bool {
	return strings.EqualFold(hex.EncodeToString(sum.Sum(nil)), b.digest)
}

// head downloads no byte twice, however often the connection breaks or more is asked for.
func (b *blob) head(ctx context.Context, length int64) ([]byte, error) {
	r := b.repository
	path, err := b.findCached(ctx)
	if err != nil {
		return nil, err
	}
	if path != "" {
		return readStart(path, length)
	}
	if known := r.heads[b.Path]; int64(len(known)) < length {
		head := bytes.NewBuffer(append(make([]byte, 0, length), known...))
		mmap.Evict(known)
		if _, err := b.copyRange(ctx, struct{ io.Writer }{head}, int64(len(known)), length); err != nil {
			return nil, err
		}
		r.heads[b.Path] = mmap.Spill(head.Bytes())
	}
	return r.heads[b.Path][:length:length], nil
}

func readStart(path string, length int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start := make([]byte, length)
	_, err = io.ReadFull(file, start)
	return start, err
}

// request returns the file from offset on, at least up to end.
func (b *blob) request(ctx context.Context, offset, end int64) (io.ReadCloser, error) {
	response, err := b.repository.client.get(ctx, b.address, fmt.Sprintf("bytes=%d-%d", offset, end-1))
	if err != nil {
		return nil, err
	}
	switch {
	case response.StatusCode == http.StatusPartialContent:
		if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)) {
			err = errors.New("the server sent another part of the file than was asked for")
		}
	case response.ContentLength >= 0 && response.ContentLength != b.Size:
		err = errWrongContent
	default: // The server knows no ranges.
		if _, err = io.CopyN(io.Discard, response.Body, offset); errors.Is(err, io.EOF) {
			err = errWrongContent
		}
	}
	if err != nil {
		response.Body.Close()
		return nil, err
	}
	return response.Body, nil
}

func (b *blob) fetch(ctx context.Context) (string, error) {
	r := b.repository
	if err := r.makeFolder(); err != nil {
		return "", err
	}
	lock := flock.New(b.path + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintf(r.client.Notes, "Waiting for another process that is downloading %q\n", b.Path)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(b.path); err != nil || !b.isIntact(ctx, b.path, info) {
		if err := b.downloadOrResume(ctx); err != nil {
			return "", err
		}
		b.markChecked(b.path)
	}
	r.intact[b.Path] = b.path
	return b.path, nil
}

func (b *blob) downloadOrResume(ctx context.Context) error {
	partial := b.path + ".partial"
	_, err := os.Stat(partial)
	resumed := err == nil
	for {
		err := b.download(ctx, partial)
		if err == nil {
			return os.Rename(partial, b.path)
		}
		if !errors.Is(err, errWrongContent) {
			return err
		}
		// The fault may lie in what an earlier process left.
		if os.Remove(partial) != nil || !resumed {
			return err
		}
		resumed = false
	}
}

// download completes the partial file, and checks it.
func (b *blob) download(ctx context.Context, partial string) error {
	file, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := b.newHash()
	done, err := copyAll(ctx, file, sum)
	if err != nil {
		return err
	}
	meter := b.repository.client.Meter("Downloading", b.Path, done, b.Size)
	defer meter.Close()
	done, err = b.copyRange(ctx, io.MultiWriter(file, sum, meter), done, b.Size)
	failure, isLocal := errors.AsType[*fs.PathError](err)
	switch {
	case isLocal:
		return fmt.Errorf("cannot write to %s: %w; make room for %s, or set MKBUNDLE_CACHE", b.repository.client.cache, failure.Err, units.Bytes(b.Size-done))
	case isTransient(err) && done > 0:
		return fmt.Errorf("%w; run the command again to resume", err)
	case err != nil:
		return err
	case !b.matches(sum):
		return errWrongContent
	}
	return file.Sync()
}

// copyRange copies the bytes from done up to end, resuming where a connection breaks. It returns how far it got.
func (b *blob) copyRange(ctx context.Context, sink io.Writer, done, end int64) (int64, error) {
	buffer := make([]byte, 256<<10)
	err := b.repository.client.retry(ctx, func() (int64, error) {
		if done >= end {
			return done, nil
		}
		body, err := b.request(ctx, done, end)
		if err != nil {
			return done, err
		}
		defer body.Close()
		n, err := io.CopyBuffer(sink, io.LimitReader(body, end-done), buffer)
		if done += n; err == nil && done < end {
			err = transient{error: errors.New("the server ended the file early")}
		}
		return done, err
	})
	return done, err
}

// copyAll reads to the end in steps, since gigabytes take too long to ignore Ctrl-C.
func copyAll(ctx context.Context, file *os.File, sinks ...io.Writer) (size int64, err error) {
	for ctx.Err() == nil {
		n, err := io.CopyN(io.MultiWriter(sinks...), file, 16<<20)
		if size += n; errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return size, err
		}
	}
	return size, ctx.Err()
}
