package bundler

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"
	"sync"
)

// chunkBytes is how much is hashed between looks at the context.
const chunkBytes = 1 << 20

// digestWriter sums what passes through it, and stops when its context ends.
type digestWriter struct {
	ctx  context.Context
	w    io.Writer
	sha  hash.Hash
	crc  uint32
	size int64
}

func newDigestWriter(ctx context.Context, w io.Writer) *digestWriter {
	return &digestWriter{ctx: ctx, w: w, sha: sha256.New()}
}

func (d *digestWriter) copyFrom(source io.WriterTo, size int64) error {
	buffered := bufio.NewWriterSize(d, chunkBytes)
	if _, err := source.WriteTo(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if d.size != size {
		return fmt.Errorf("the model has %d bytes where %d were expected; did it change while it was read?", d.size, size)
	}
	return nil
}

func (d *digestWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err := d.ctx.Err(); err != nil {
			return written, err
		}
		// SHA-256 takes as long as all the rest, so it gets a core of its own.
		var hashing sync.WaitGroup
		hashing.Go(func() { d.sha.Write(chunk) })
		d.crc = crc32.Update(d.crc, crc32.IEEETable, chunk)
		n, err := d.w.Write(chunk)
		hashing.Wait()
		written, d.size = written+n, d.size+int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (d *digestWriter) digest() Digest {
	return Digest{Size: d.size, SHA256: hex.EncodeToString(d.sha.Sum(nil))}
}
