package bundler

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"

	"mkbundle/internal/mmap"
)

var errChanged = errors.New("its SHA-256 is not the manifest's")

// Verify reads the whole bundle, and finds a change to any byte of it. With a
// key it also requires that key's signature. With nil it finds damage, but not
// a forgery.
func (b *Bundle) Verify(ctx context.Context, key ed25519.PublicKey) error {
	for _, check := range []func() error{
		func() error { return b.verifySignature(key) },
		b.verifyRuntimes,
		// Before any member is inflated, so that a forger cannot make that take long.
		b.verifyFrame,
		func() error { return b.verifyMembers(ctx) },
		func() error { return b.verifyWeights(ctx) },
	} {
		if err := check(); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (b *Bundle) verifySignature(key ed25519.PublicKey) error {
	s, ok := parseSeal(b.archive.Comment)
	switch {
	case !ok || !bytes.HasSuffix(b.data, []byte(b.archive.Comment)):
		return damaged("the seal at its end", errors.New("it is unreadable"))
	case bytes.Contains(b.certificates, []byte(endOfDirectory)): // Other readers, and older runtimes, would believe that one.
		return damaged("the Authenticode signature", errors.New("it holds a ZIP directory"))
	case s.key != nil && !ed25519.Verify(s.key, s.message(), s.signature):
		return damaged("the signature", errors.New("it is not valid"))
	case key != nil && s.key == nil:
		return errors.New("the bundle is not signed")
	case key != nil && !bytes.Equal(key, s.key):
		return errors.New("the bundle is signed with another key")
	}
	return nil
}

func (b *Bundle) verifyRuntimes() error {
	for i, r := range b.Runtimes {
		placed := b.manifest.Runtimes[i]
		if digestOf(b.asPacked().slice(placed.Offset, placed.Offset+placed.Size)...) != placed.Digest {
			return damaged(fmt.Sprintf("the runtime for %q", r.Target), errChanged)
		}
	}
	return nil
}

func (b *Bundle) verifyFrame() error {
	s, _ := parseSeal(b.archive.Comment)
	sealed := b.asPacked().slice(0, int64(len(b.data)-len(b.archive.Comment)))
	var frame pieces
	var at int64
	for _, weights := range b.spans {
		if weights != (span{}) {
			frame, at = append(frame, sealed.slice(at, weights.start)...), weights.end
		}
	}
	frame = append(frame, sealed.slice(at, sealed.size())...)
	if at > sealed.size() || !bytes.Equal(s.sum, frame.sum(newFrameHash(b.spans))) {
		return damaged("a header or a small member", errors.New("the SHA-256 in the seal does not match"))
	}
	return nil
}

func (b *Bundle) verifyMembers(ctx context.Context) error {
	unseen := maps.Clone(b.manifest.Members)
	isWeights := map[string]bool{}
	for _, w := range b.manifest.list() {
		isWeights[w.Member()] = true
		if w.File != "" {
			delete(unseen, w.Member())
		}
	}
	index := member(b.archive, manifestName)
	for _, file := range b.archive.File {
		want, listed := unseen[file.Name]
		delete(unseen, file.Name)
		var err error
		switch {
		case file == index:
		case !listed:
			err = errors.New("it is not in the manifest")
		case !isWeights[file.Name]:
			err = verifyMember(ctx, file, want)
		}
		if err != nil {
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
	sum := newDigestWriter(ctx, io.Discard)
	if _, err := io.Copy(sum, io.LimitReader(reader, want.Size+1)); err != nil {
		return err
	}
	if sum.digest() != want {
		return errChanged
	}
	return nil
}

func (b *Bundle) verifyWeights(ctx context.Context) error {
	for _, w := range b.Weights {
		sum := newDigestWriter(ctx, io.Discard)
		if err := mmap.Copy(sum, w.Data); err != nil {
			return err
		}
		if sum.digest() != b.manifest.Members[w.Member()] {
			return damaged(cmp.Or(w.File, w.Member()), errChanged)
		}
	}
	return nil
}
