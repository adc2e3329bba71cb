package engine

import (
	"fmt"
	"slices"
	"time"

	"mkbundle/runtime/internal/backend"
)

// reusable returns the leading keys whose state q may take from the cache. It takes
// all of a piece or none, since part of its keys could be another's by chance.
func (s *scheduler) reusable(q *sequence) []int32 {
	if !q.reuse {
		return nil
	}
	keys := q.keys()[:q.wanted]
	for len(q.pieces) > 0 {
		parted := q.pieceAround(s.pool.Reusable(keys))
		if parted == nil {
			break
		}
		keys = keys[:parted.Start]
	}
	return keys
}

// awaitRows reports whether q needs rows that it does not have yet, and has them made.
func (s *scheduler) awaitRows(q *sequence) bool {
	if len(q.pieces) == 0 || q.encoding {
		return q.encoding
	}
	cached := s.pool.Reusable(s.reusable(q))
	var missing []*piece
	for i := range q.pieces {
		if p := &q.pieces[i]; p.End > cached && p.rows == nil {
			missing = append(missing, p)
		}
	}
	if len(missing) > 0 && s.mayEncode(q) {
		q.encoding = true
		q.leaveQueue()
		go s.encode(q, missing)
	}
	return len(missing) > 0
}

// mayEncode bounds the memory of rows that wait: only as many sequences get them as could run.
func (s *scheduler) mayEncode(q *sequence) bool {
	ahead := 0
	for _, r := range elders(s.waiting, q) {
		if len(r.pieces) > 0 {
			ahead++
		}
	}
	return ahead < s.options.Parallel
}

// encode runs on a goroutine of its own, and leaves all changes to the scheduler's.
func (s *scheduler) encode(q *sequence, pieces []*piece) {
	rows, err := s.makeRows(q, pieces)
	s.later(func(s *scheduler) {
		q.encoding = false
		for i := range rows {
			pieces[i].rows = rows[i]
		}
		if i := slices.Index(s.waiting, q); i >= 0 && err != nil {
			s.waiting = slices.Delete(s.waiting, i, i+1)
			s.end(q, err)
		}
	})
}

func (s *scheduler) makeRows(q *sequence, pieces []*piece) (all [][]float32, err error) {
	for i, p := range pieces {
		report := func(done float64) {
			if q.onProgress != nil {
				share := (float64(i) + done) / float64(len(pieces))
				q.onProgress(Progress{Total: q.prompt, Encoding: true, Encoded: share, Elapsed: time.Since(q.started)})
			}
		}
		report(0)
		rows, err := p.Source.Rows(q.ctx, report)
		if err != nil {
			return nil, err
		}
		if want := p.fedRows() * s.options.Fed; len(rows) != want {
			return nil, fmt.Errorf("an image was encoded as %d values, and its place in the prompt holds %d", len(rows), want)
		}
		all = append(all, rows)
	}
	return all, nil
}

// place gives a span its positions, unless they are plain.
func (s *scheduler) place(q *sequence, span *backend.Span) {
	if q.positions == nil {
		return
	}
	first := len(s.positions)
	for place := span.Start; place < span.End(); place++ {
		s.positions = append(s.positions, q.position(place))
	}
	span.Positions = s.positions[first:]
}

// feed returns the program's input for the batch, or nil if it has no row of a block.
func (s *scheduler) feed() (in [][]float32) {
	width, firstRow := s.options.Fed, 0
	for i, q := range s.order {
		span := &s.batch.Spans[i]
		for _, p := range q.pieces {
			before := 0 // the rows of the piece's earlier blocks
			for _, b := range p.Blocks {
				if from, to := max(b.Start, span.Start), min(b.Start+b.Rows, span.End()); from < to {
					if in == nil {
						s.fed = append(s.fed[:0], make([]float32, len(s.batch.Tokens)*width)...)
						in = [][]float32{s.fed}
					}
					copy(s.fed[(firstRow+from-span.Start)*width:], p.rows[(before+from-b.Start)*width:][:(to-from)*width])
				}
				before += b.Rows
			}
		}
		firstRow += span.Rows
	}
	return in
}
