package hub

import (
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

	"mkbundle/internal/units"
)

var errWrongContent = errors.New("the download does not match the size and hash that the server lists; try again")

// blob is a file of a repository, and its place in the cache.
type blob struct {
	entry
	client  *Client
	address *url.URL
	digest  string
	path    string // named by digest; there only once it has been checked
}

// Fetch returns the path of a file in the cache, and downloads it if need be.
// A download that is cut short is resumed, also by a later process.
func (r *Repository) Fetch(ctx context.Context, name string) (string, error) {
	b, err := r.blob(name)
	if err == nil && !b.isCached() {
		if err = r.makeFolder(); err == nil {
			err = b.fetch(ctx)
		}
	}
	if err != nil {
		return "", fmt.Errorf("%s/%s: %w", r, name, err)
	}
	return b.path, nil
}

// Head returns up to limit bytes from the start of a file without downloading
// the rest, and so without checking its hash.
func (r *Repository) Head(ctx context.Context, name string, limit int) (head []byte, err error) {
	b, err := r.blob(name)
	if err == nil && b.Size > 0 {
		head = make([]byte, min(int64(limit), b.Size))
		err = r.client.retry(ctx, func() (int64, error) { return 0, b.readHead(ctx, head) })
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
	b := &blob{entry: e, client: r.client, digest: e.OID}
	if e.LFS.OID != "" {
		b.digest = e.LFS.OID
	}
	// The hub masks the hashes of a gated model. The check also keeps a server
	// from choosing paths on this machine.
	if sum, err := hex.DecodeString(b.digest); err != nil || len(sum) != b.newHash().Size() {
		return nil, fmt.Errorf("the server does not give the file's hash; %s", r.client.accessHint())
	}
	escaped := strings.ReplaceAll(url.PathEscape(name), "%2F", "/")
	b.address = r.client.endpoint.JoinPath(r.name, "resolve/main", escaped)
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

func (b *blob) isCached() bool {
	info, err := os.Stat(b.path)
	return err == nil && info.Size() == b.Size
}

func (b *blob) readHead(ctx context.Context, head []byte) error {
	var source io.ReadCloser
	var err error
	if b.isCached() {
		source, err = os.Open(b.path)
	} else {
		source, err = b.request(ctx, 0, int64(len(head)))
	}
	if err != nil {
		return err
	}
	defer source.Close()
	if _, err = io.ReadFull(source, head); err != nil && !isTransient(err) {
		return errWrongContent
	}
	return err
}

// request returns the file from offset on, at least up to end.
func (b *blob) request(ctx context.Context, offset, end int64) (io.ReadCloser, error) {
	response, err := b.client.get(ctx, b.address, fmt.Sprintf("bytes=%d-%d", offset, end-1))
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

func (b *blob) fetch(ctx context.Context) error {
	lock := flock.New(b.path + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintf(b.client.Notes, "Waiting for another process that is downloading %q\n", b.Path)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil || b.isCached() {
		return err
	}
	partial := b.path + ".partial"
	_, err = os.Stat(partial)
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
	done, err := hashAll(ctx, sum, file)
	if err != nil {
		return err
	}
	sink := io.MultiWriter(file, sum)
	if b.client.Meter != nil {
		meter := b.client.Meter(b.Path, done, b.Size)
		defer meter.Close()
		sink = io.MultiWriter(file, sum, meter)
	}
	err = b.client.retry(ctx, func() (int64, error) {
		n, err := b.copyRest(ctx, sink, done)
		done += n
		return done, err
	})
	failure, isLocal := errors.AsType[*fs.PathError](err)
	switch {
	case isLocal:
		return fmt.Errorf("cannot write to %s: %w; make room for %s, or set MKBUNDLE_CACHE", b.client.cache, failure.Err, units.Bytes(b.Size-done))
	case isTransient(err) && done > 0:
		return fmt.Errorf("%w; run the command again to resume", err)
	case err != nil:
		return err
	case !strings.EqualFold(hex.EncodeToString(sum.Sum(nil)), b.digest):
		return errWrongContent
	}
	return file.Sync()
}

func (b *blob) copyRest(ctx context.Context, sink io.Writer, done int64) (int64, error) {
	if done >= b.Size {
		return 0, nil
	}
	body, err := b.request(ctx, done, b.Size)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	n, err := io.CopyBuffer(sink, io.LimitReader(body, b.Size-done), make([]byte, 256<<10))
	if err == nil && done+n < b.Size {
		err = transient{errors.New("the server ended the file early")}
	}
	return n, err
}

// hashAll reads to the end in steps, since gigabytes take too long to ignore Ctrl-C.
func hashAll(ctx context.Context, sum hash.Hash, file *os.File) (size int64, err error) {
	for ctx.Err() == nil {
		n, err := io.CopyN(sum, file, 16<<20)
		if size += n; errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return size, err
		}
	}
	return size, ctx.Err()
}
