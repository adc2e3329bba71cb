package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"mkbundle/runtime/internal/op"
)

// A Piece is a run of a prompt that stands for more than its tokens, such as a
// picture with its markers. The prefix cache knows it by its source's digest.
type Piece struct {
	// Start and End are places in the prompt.
	Start, End int
	// Blocks are in order. The tokens between them are computed as usual.
	Blocks []Block
	Source Source
}

// A Block is rows of a piece that are fed to the model.
type Block struct {
	Start, Rows int
	// Columns, unless zero, lays the rows in a grid that wide, for M-RoPE. They share
	// one base position, and the text goes on from it by the grid's longer side.
	Columns int
	// Whole rows see one another, and so are computed in one span.
	Whole bool
}

// A Source makes a piece's rows. Its methods may take long, and run beside the engine.
type Source interface {
	// Digest tells it from every source whose rows differ.
	Digest(context.Context) ([32]byte, error)
	// Rows returns Options.Fed values for each row of each block, which nobody changes
	// afterwards. It is called only if the cache lacks the piece, and may report the share that is done.
	Rows(ctx context.Context, progress func(done float64)) ([]float32, error)
}

// A piece has its rows once the scheduler has needed them.
type piece struct {
	Piece
	rows []float32
}

func (p *Piece) fedRows() (n int) {
	for _, b := range p.Blocks {
		n += b.Rows
	}
	return n
}

func (e *Engine) checkPieces(r *Request) error {
	switch {
	case len(r.Pieces) == 0:
		return nil
	case e.options.Fed == 0:
		return invalid("the model was loaded without a projector, and takes no images")
	case r.Scored != nil:
		return invalid("a prompt with images cannot be scored")
	}
	var bounds []int
	for _, p := range r.Pieces {
		bounds = append(bounds, p.Start)
		for _, b := range p.Blocks {
			if b.Whole && b.Rows > e.batchRows {
				return invalid("an image has %d tokens that must be computed together, and a batch holds %d", b.Rows, e.batchRows)
			}
			bounds = append(bounds, b.Start, b.Start+1, b.Start+b.Rows)
		}
		bounds = append(bounds, p.End)
	}
	if bounds[0] < 0 || !slices.IsSorted(append(bounds, len(r.Prompt))) {
		return invalid("the prompt's images overlap, or lie outside it")
	}
	return nil
}

// attach gives a sequence its pieces, with the keys and positions that follow from them.
func (q *sequence) attach(ctx context.Context, pieces []Piece) error {
	if len(pieces) == 0 {
		return nil
	}
	q.pieceKeys = slices.Clone(q.tokens)
	for _, p := range pieces {
		digest, err := p.Source.Digest(ctx)
		if err != nil {
			return err
		}
		fillKeys(q.pieceKeys[p.Start:p.End], digest)
		q.pieces = append(q.pieces, piece{Piece: p})
		for _, b := range p.Blocks {
			q.placeGrid(b)
		}
	}
	q.marks = append(q.marks, pieces[len(pieces)-1].End) // for another question about it
	return nil
}

// fillKeys spells a digest in negative numbers, which no token has.
func fillKeys(keys []int32, digest [32]byte) {
	for i := range keys {
		word := i % (len(digest) / 4)
		if word == 0 {
			digest = sha256.Sum256(digest[:])
		}
		keys[i] = int32(binary.LittleEndian.Uint32(digest[4*word:])) | math.MinInt32
	}
}

// pieceAround returns the piece that a cut before that place would part, or nil.
func (q *sequence) pieceAround(place int) *piece {
	for i := range q.pieces {
		if p := &q.pieces[i]; p.Start < place && place < p.End {
			return p
		}
	}
	return nil
}

// nextWhole returns the first block that must stay whole among those still to be computed.
func (q *sequence) nextWhole() (Block, bool) {
	for i := range q.pieces {
		for _, b := range q.pieces[i].Blocks {
			if b.Whole && b.Start >= q.cache.Length {
				return b, true
			}
		}
	}
	return Block{}, false
}

// atWhole reports whether the sequence's next span is a block that must stay whole.
func (q *sequence) atWhole() bool {
	b, ok := q.nextWhole()
	return ok && b.Start == q.cache.Length
}

// position returns the position of a place. Beyond those that are listed, text goes on in a line.
func (q *sequence) position(place int) op.Position {
	if place < len(q.positions) {
		return q.positions[place]
	}
	next := q.afterPositions
	next.Base += int32(place - len(q.positions))
	return next
}

// listPositions lists the positions up to a place, and returns the next.
func (q *sequence) listPositions(end int) op.Position {
	for len(q.positions) < end {
		q.positions = append(q.positions, q.afterPositions)
		q.afterPositions.Base++
	}
	return q.afterPositions
}

func (q *sequence) placeGrid(b Block) {
	if b.Columns == 0 {
		return
	}
	base := q.listPositions(b.Start).Base
	for i := range b.Rows {
		q.positions = append(q.positions, op.Position{Base: base, Row: int32(i / b.Columns), Column: int32(i % b.Columns)})
	}
	q.afterPositions.Base += int32(max(b.Columns, b.Rows/b.Columns))
}
