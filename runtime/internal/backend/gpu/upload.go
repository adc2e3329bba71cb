package gpu

import (
	"cmp"
	"context"

	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/op"
)

// pieceTiles returns how many of a matrix's tiles upload at a time.
func pieceTiles(m *op.Matrix) int {
	const pieceBytes = 8 << 20
	return min(divideUp(m.Rows, tileRows), int(max(1, pieceBytes/tileBytes(m))))
}

// uploadBytes returns the size of the largest piece.
func (p *program) uploadBytes() (bytes int64) {
	for _, m := range p.matrixList {
		bytes = max(bytes, int64(pieceTiles(m))*tileBytes(m))
	}
	for _, floats := range p.vectorList {
		bytes = max(bytes, p.vector(floats).bytes)
	}
	return bytes
}

// An uploader has two halves of pinned memory, so that the host fills one while
// the device copies and repacks the other.
type uploader struct {
	*device
	idle, busy []byte
	// blocks holds a piece on the device, as it is in the file.
	blocks address
}

func (p *program) upload(ctx context.Context) (err error) {
	bytes := p.uploadBytes()
	if bytes == 0 {
		return nil
	}
	pinned, err := p.allocatePinned(2 * bytes)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, p.gpu.FreePinned(pinned)) }()
	u := uploader{device: p.device, idle: pinned[:bytes], busy: pinned[bytes:]}
	if u.blocks, err = p.allocate(bytes); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, p.gpu.Synchronize(), p.gpu.Free(u.blocks)) }()

	for _, floats := range p.vectorList {
		to := p.vector(floats)
		clear(u.idle[:to.bytes])
		copy(view[float32](u.idle), floats)
		if err := u.send(to.at(), int(to.bytes)); err != nil {
			return err
		}
	}
	for _, m := range p.matrixList {
		if err := u.matrix(ctx, m, p.matrices[m].at()); err != nil {
			return err
		}
	}
	return nil
}

// send queues the start of the idle half, once the busy half is free.
func (u *uploader) send(to address, bytes int) error {
	if err := u.gpu.Synchronize(); err != nil {
		return err
	}
	u.idle, u.busy = u.busy, u.idle
	return u.gpu.Upload(to, u.busy[:bytes])
}

func (u *uploader) matrix(ctx context.Context, m *op.Matrix, to address) error {
	rowBytes, slabs, step := m.Type.RowBytes(m.Cols), slabsOf(m.Type, m.Cols), pieceTiles(m)*tileRows
	for first := 0; first < m.Rows; first += step {
		if err := ctx.Err(); err != nil {
			return err
		}
		rows := min(step, m.Rows-first)
		piece := m.Data[first*rowBytes : (first+rows)*rowBytes]
		copy(u.idle, piece)
		// The device's copy is the only one needed, and with unified memory two may not fit.
		mmap.Evict(piece)
		if err := u.send(u.blocks, len(piece)); err != nil {
			return err
		}
		const threads = 256
		r := recorder{device: u.device}
		launch(&r, repack, grid{divideUp(rows, tileRows), divideUp(slabs, threads/tileRows), 1}, threads, &repackArgs{
			blocks: u.blocks, tiles: to + address(int64(first/tileRows)*tileBytes(m)),
			kind: m.Type, rows: int32(rows), rowBytes: int32(rowBytes), slabs: int32(slabs),
		})
		if r.err != nil {
			return r.err
		}
	}
	return nil
}
