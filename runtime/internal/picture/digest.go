package picture

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
)

// A Digest is the SHA-256 of a picture's size and upright pixels, so it is
// the same for two files that differ only in format or metadata.
type Digest [sha256.Size]byte

func (m *RGB) digest() Digest {
	h := sha256.New()
	fmt.Fprintf(h, "%d %d\n", m.Width, m.Height)
	h.Write(m.Pix)
	return Digest(h.Sum(nil))
}

// seen maps the hashes of files to their digests. Clients send a
// conversation's pictures again with every turn.
var seen = struct {
	sync.Mutex
	digests map[[sha256.Size]byte]Digest
}{digests: map[[sha256.Size]byte]Digest{}}

const maxSeen = 4096

func (p *Picture) remember(d Digest) {
	p.digest.Store(&d)
	key := sha256.Sum256(p.file)
	seen.Lock()
	defer seen.Unlock()
	if len(seen.digests) == maxSeen {
		clear(seen.digests)
	}
	seen.digests[key] = d
}

// Seen reports whether this file has been decoded lately, so that Digest need not.
func (p *Picture) Seen() bool {
	if p.digest.Load() != nil {
		return true
	}
	key := sha256.Sum256(p.file)
	seen.Lock()
	defer seen.Unlock()
	d, ok := seen.digests[key]
	if ok {
		p.digest.Store(&d)
	}
	return ok
}

// Digest identifies the pixels. It decodes them unless the file has been Seen.
func (p *Picture) Digest(ctx context.Context) (Digest, error) {
	if !p.Seen() {
		if err := p.Decode(ctx, func(*RGB) error { return nil }); err != nil {
			return Digest{}, err
		}
	}
	return *p.digest.Load(), nil
}
