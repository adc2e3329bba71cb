package convert

import (
	"io"

	"mkbundle/internal/quant"
)

// origin is where a tensor's values come from. It reads as plain rows of its kind.
type origin struct {
	shard  *shard
	name   string
	kind   quant.Type
	offset int64
	// view stands in for the shard, if the rows do not lie there as such.
	view io.ReaderAt
}

func (o origin) ReadAt(data []byte, offset int64) (int, error) {
	if o.view != nil {
		return o.view.ReadAt(data, o.offset+offset)
	}
	return o.shard.data.ReadAt(data, o.offset+offset)
}

// readRows fills data with the rows from first on, which sourceRow may choose.
// Rows that lie near each other take one read.
func (o origin) readRows(data []byte, first, rowBytes int, sourceRow func(int) int) error {
	if sourceRow == nil || len(data) == 0 {
		_, err := o.ReadAt(data, int64(first)*int64(rowBytes))
		return err
	}
	rows := len(data) / rowBytes
	low, high := sourceRow(first), sourceRow(first)
	for i := range rows {
		low, high = min(low, sourceRow(first+i)), max(high, sourceRow(first+i))
	}
	if half := rows / 2; high-low >= 2*rows {
		if err := o.readRows(data[:half*rowBytes], first, rowBytes, sourceRow); err != nil {
			return err
		}
		return o.readRows(data[half*rowBytes:], first+half, rowBytes, sourceRow)
	}
	near := make([]byte, (high-low+1)*rowBytes)
	err := o.readRows(near, low, rowBytes, nil)
	for i := range rows {
		copy(data[i*rowBytes:], near[(sourceRow(first+i)-low)*rowBytes:][:rowBytes])
	}
	return err
}

// readValues decodes the values from first on.
func (o origin) readValues(values []float32, first int) error {
	data := make([]byte, o.kind.RowBytes(len(values)))
	_, err := o.ReadAt(data, int64(first)*int64(o.kind.RowBytes(1)))
	quant.Decode(o.kind, values, data)
	return err
}

// runs takes of every period rows the count that begin at first.
func runs(first, count, period uint32) traits {
	return traits{sourceRow: func(row int) int { return row/int(count)*int(period) + int(first) + row%int(count) }}
}

// A stack reads tensors of one size as if they followed each other.
type stack struct {
	parts     []origin
	partBytes int64
}

func (s stack) ReadAt(data []byte, offset int64) (done int, err error) {
	for done < len(data) && err == nil {
		part, within := (offset+int64(done))/s.partBytes, (offset+int64(done))%s.partBytes
		count := int(min(int64(len(data)-done), s.partBytes-within))
		count, err = s.parts[part].ReadAt(data[done:][:count], within)
		done += count
	}
	return done, err
}

// bandBytes is about how much of a transposed matrix is in memory at a time.
const bandBytes = 4 << 20

// A transposition reads matrices column by column. It takes one read at a time,
// and is slow to go back.
type transposition struct {
	source        origin
	rows, columns int
	period        int // the rows from one matrix to the next

	band  []byte // some columns of one matrix
	start int64  // the band's offset
}

// transposed exchanges rows and columns in each of o's matrices, which begin every period rows.
func (o origin) transposed(rows, columns, period uint32) origin {
	o.view, o.offset = &transposition{source: o, rows: int(rows), columns: int(columns), period: int(period)}, 0
	return o
}

func (t *transposition) ReadAt(data []byte, offset int64) (done int, err error) {
	for done < len(data) {
		at := offset + int64(done)
		if at < t.start || at >= t.start+int64(len(t.band)) {
			if err := t.load(at); err != nil {
				return done, err
			}
		}
		done += copy(data[done:], t.band[at-t.start:])
	}
	return done, nil
}

// load moves the band to the column that holds an offset.
func (t *transposition) load(offset int64) error {
	size := t.source.kind.RowBytes(1)
	columnBytes := t.rows * size
	index := int(offset / int64(columnBytes))
	matrix, first := index/t.columns, index%t.columns
	count := min(t.columns-first, max(bandBytes/columnBytes, 1))
	t.band, t.start = resize(t.band, count*columnBytes), int64(index)*int64(columnBytes)
	const tileRows = 32 // fill a cache line of each column
	tile := make([]byte, tileRows*count*size)
	for top := 0; top < t.rows; top += tileRows {
		rows := min(tileRows, t.rows-top)
		for row := range rows {
			at := (int64(matrix*t.period+top+row)*int64(t.columns) + int64(first)) * int64(size)
			if _, err := t.source.ReadAt(tile[row*count*size:][:count*size], at); err != nil {
				return err
			}
		}
		for column := range count {
			to := t.band[column*columnBytes+top*size:][:rows*size]
			for i, from := 0, column*size; i < len(to); i, from = i+size, from+count*size {
				for k := 0; k < size; k += 2 { // Every type that a checkpoint reads as has an even size.
					*(*[2]byte)(to[i+k:]) = [2]byte(tile[from+k:])
				}
			}
		}
	}
	return nil
}
