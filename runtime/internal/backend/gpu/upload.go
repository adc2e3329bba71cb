package gpu

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/op"
)

// pieceTiles returns how many of a matrix's tiles upload at a time.
func pieceTiles(m *op.Matrix) int {
	const pieceBytes = 8 << 20
	return min(divideUp(m.Rows, tileRows), int(max(1, pieceBytes/tileBytes(m))))
}

// allStacks returns those that stay on the device, and those that are streamed.
func (p *program) allStacks() []stack {
	stacks := slices.Clone(p.stackList)
	for _, f := range slices.Concat(p.fetched...) {
		stacks = append(stacks, f.stack)
	}
	return stacks
}

// uploadBytes returns the size of the largest piece.
func (p *program) uploadBytes() (bytes int64) {
	for _, s := range p.allStacks() {
		m := s.joined().member(0)
		bytes = max(bytes, int64(pieceTiles(&m))*tileBytes(&m))
	}
	for _, c := range p.constantsList {
		bytes = max(bytes, c.bytes)
	}
	return bytes
}

// An uploader has two halves of pinned memory, so that the host fills one while
// the device copies and repacks the other.
type uploader struct {
	*device
	pinned, idle, busy []byte
	// blocks holds a piece on the device, as it is in the file.
	blocks address
	// evicts drops the file's pages once they are sent.
	evicts bool
}

func (d *device) newUploader(bytes int64) (_ *uploader, err error) {
	u := &uploader{device: d}
	if u.pinned, err = d.allocatePinned(2 * bytes); err != nil {
		return nil, err
	}
	u.idle, u.busy = u.pinned[:bytes], u.pinned[bytes:]
	if u.blocks, err = d.allocate(bytes); err != nil {
		return nil, cmp.Or(err, d.gpu.FreePinned(u.pinned))
	}
	return u, nil
}

func (u *uploader) close() error {
	return cmp.Or(u.gpu.Synchronize(), u.gpu.Free(u.blocks), u.gpu.FreePinned(u.pinned))
}

func (p *program) upload(ctx context.Context) (err error) {
	bytes := p.uploadBytes()
	if bytes == 0 {
		return nil
	}
	u, err := p.newUploader(bytes)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, u.close()) }()
	// The device's copy is the only one needed, and with unified memory two may not fit.
	u.evicts = true

	for _, c := range p.constantsList {
		clear(u.idle[:c.bytes])
		copyRows(view[float32](u.idle), strideOf(c.width), c.floats, c.width, len(c.floats)/c.width, c.width)
		if err := u.send(c.at(), int(c.bytes)); err != nil {
			return err
		}
	}
	for _, s := range p.stackList {
		if err := u.stack(ctx, s, p.stacks[s].at()); err != nil {
			return err
		}
	}
	return nil
}

func (u *uploader) stack(ctx context.Context, s stack, to address) error {
	s = s.joined()
	for i := range s.count {
		if err := u.matrix(ctx, s.member(i), to+address(int64(i)*s.memberBytes())); err != nil {
			return err
		}
	}
	return nil
}

// copyInParallel is copy on a few threads, since one is slower than the bus.
// It fails if from is mapped from a file that has changed.
func copyInParallel(to, from []byte) error {
	const threads, leastBytes = 4, 256 << 10
	var group sync.WaitGroup
	var failures [threads]error
	for i, chunk := range slices.Collect(slices.Chunk(from, max(divideUp(len(from), threads), leastBytes))) {
		target := to[:len(chunk)]
		to = to[len(chunk):]
		group.Go(func() {
			failures[i] = mmap.Use(chunk, func() error {
				copy(target, chunk)
				return nil
			})
		})
	}
	group.Wait()
	return cmp.Or(failures[:]...)
}

// send queues the start of the idle half, once the busy half is free.
func (u *uploader) send(to address, bytes int) error {
	if err := u.gpu.Synchronize(); err != nil {
		return err
	}
	u.idle, u.busy = u.busy, u.idle
	return u.gpu.Upload(to, u.busy[:bytes])
}

func (u *uploader) matrix(ctx context.Context, m op.Matrix, to address) error {
	step := pieceTiles(&m) * tileRows
	for first := 0; first < m.Rows; first += step {
		piece := m.Range(first, min(step, m.Rows-first))
		if err := cmp.Or(ctx.Err(), u.piece(&piece, to+address(int64(first/tileRows)*tileBytes(&m)))); err != nil {
			return err
		}
		if u.evicts {
			mmap.Evict(piece.Data)
		}
	}
	return nil
}

func (u *uploader) piece(m *op.Matrix, to address) error {
	if err := copyInParallel(u.idle, m.Data); err != nil {
		return err
	}
	if err := u.send(u.blocks, len(m.Data)); err != nil {
		return err
	}
	r := recorder{device: u.device}
	r.repack(m, u.blocks, to)
	return r.err
}

func (r *recorder) repack(m *op.Matrix, from, to address) {
	const threads = 256
	slabs := slabsOf(m.Type, m.Cols)
	launch(r, repack, grid{divideUp(m.Rows, tileRows), divideUp(slabs, threads/tileRows), 1}, threads, &repackArgs{
		blocks: from, tiles: to, kind: m.Type, rows: int32(m.Rows), rowBytes: int32(m.Type.RowBytes(m.Cols)), slabs: int32(slabs),
	})
}
