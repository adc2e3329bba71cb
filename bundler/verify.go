package bundler

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
)

var errChanged = errors.New("its SHA-256 is not the manifest's")

// Verify reads the runtime and every member, and compares them with the
// manifest. That finds damage. It does not show who made the bundle.
func (b *Bundle) Verify(ctx context.Context) error {
	data, size := b.mapping.Data, b.Manifest.Runtime.Size
	if size < 0 || size > int64(len(data)) || digestOf(data[:size]) != b.Manifest.Runtime {
		return damaged("the runtime", errChanged)
	}
	unseen := maps.Clone(b.Manifest.Members)
	for _, file := range b.archive.File {
		if file == member(b.archive, manifestName) {
			continue
		}
		want, listed := unseen[file.Name]
		if !listed {
			return damaged(fmt.Sprintf("%q", file.Name), errors.New("it is not in the manifest"))
		}
		delete(unseen, file.Name)
		if err := verifyMember(ctx, file, want); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return damaged(fmt.Sprintf("%q", file.Name), err)
		}
	}
	for name := range unseen {
		return damaged(fmt.Sprintf("%q", name), fs.ErrNotExist)
	}
	return nil
}

func verifyMember(ctx context.Context, file *zip.File, want Digest) error {
	reader, err := file.Open()
	if err != nil {
		return err
	}
	defer reader.Close()
	sum := &digestWriter{ctx: ctx, w: io.Discard, sha: sha256.New()}
	if _, err := io.CopyBuffer(sum, reader, make([]byte, chunkBytes)); err != nil {
		return err
	}
	if sum.digest() != want {
		return errChanged
	}
	return nil
}
