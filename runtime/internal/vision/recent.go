package vision

import (
	"slices"
	"sync"

	"mkbundle/runtime/internal/picture"
)

// recentBytes bounds what is kept of pictures beside the prefix cache, which
// loses one whenever the text before it changes.
const recentBytes = 128 << 20

// A memo is what is known of a picture: its rows, or else its views, or nothing.
type memo struct {
	digest picture.Digest
	views  []*picture.RGB
	rows   []float32
}

func (m *memo) bytes() int {
	n := 4 * cap(m.rows)
	for _, view := range m.views {
		n += cap(view.Pix)
	}
	return n
}

// recent has memos, the least recently used first.
type recent struct {
	mutex sync.Mutex
	memos []memo
	bytes int
}

func (r *recent) find(digest picture.Digest) memo {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	m, found := r.remove(digest)
	if found {
		r.add(m)
	}
	return m
}

// keep replaces what is known of a picture. The latest stays, however large.
func (r *recent) keep(m memo) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.remove(m.digest)
	r.add(m)
	for r.bytes > recentBytes && len(r.memos) > 1 {
		r.remove(r.memos[0].digest)
	}
}

func (r *recent) add(m memo) { r.memos, r.bytes = append(r.memos, m), r.bytes+m.bytes() }

func (r *recent) remove(digest picture.Digest) (m memo, found bool) {
	i := slices.IndexFunc(r.memos, func(m memo) bool { return m.digest == digest })
	if i < 0 {
		return memo{}, false
	}
	m = r.memos[i]
	r.memos, r.bytes = slices.Delete(r.memos, i, i+1), r.bytes-m.bytes()
	return m, true
}
