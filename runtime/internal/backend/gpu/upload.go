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
	for _, s := range p.stackList {
		m := s.member(0)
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

	for _, c := range p.constantsList {
		clear(u.idle[:c.bytes])
		copyRows(view[float32](u.idle), strideOf(c.width), c.floats, c.width, len(c.floats)/c.width, c.width)
		if err := u.send(c.at(), int(c.bytes)); err != nil {
			return err
		}
	}
	for _, s := range p.stackList {
		for i := range s.count {
			if err := u.matrix(ctx, s.member(i), p.stacks[s].at()+address(int64(i)*s.memberBytes())); err != nil {
				return err
			}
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

func (u *uploader) matrix(ctx context.Context, m op.Matrix, to address) error {
	step := pieceTiles(&m) * tileRows
	for first := 0; first < m.Rows; first += step {
		piece := m.Range(first, min(step, m.Rows-first))
		if err := cmp.Or(ctx.Err(), u.piece(&piece, to+address(int64(first/tileRows)*tileBytes(&m)))); err != nil {
			return err
		}
		// The device's copy is the only one needed, and with unified memory two may not fit.
		mmap.Evict(piece.Data)
	}
	return nil
}

func (u *uploader) piece(m *op.Matrix, to address) error {
	if format, _ := formatOf(m.Type); format == levelsFormat {
		layOutLevels(u.idle, m)
		return u.send(to, int(whole(m).memberBytes()))
	}
	if err := u.send(u.blocks, copy(u.idle, m.Data)); err != nil {
		return err
	}
	const threads = 256
	r, slabs := recorder{device: u.device}, slabsOf(m.Type, m.Cols)
	launch(&r, repack, grid{divideUp(m.Rows, tileRows), divideUp(slabs, threads/tileRows), 1}, threads, &repackArgs{
		blocks: u.blocks, tiles: to, kind: m.Type, rows: int32(m.Rows), rowBytes: int32(m.Type.RowBytes(m.Cols)), slabs: int32(slabs),
	})
	return r.err
}
