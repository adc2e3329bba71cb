package convert

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"sync"

	"mkbundle/internal/quant"
)

const (
	// chunkValues is about how many weights a core converts at a time.
	chunkValues = 1 << 17
	// maxChunks bounds memory on machines with more cores than a disk can feed.
	maxChunks = 32
)

// window is the ring of chunks being converted while earlier ones are written.
type window []chunk

// chunk is a run of whole rows on its way through a core.
type chunk struct {
	working sync.WaitGroup
	in, out []byte
	values  []float32
	err     error
}

func newWindow() window { return make(window, min(4*runtime.GOMAXPROCS(0), maxChunks)) }

// convert writes a tensor's data.
func (ring window) convert(w io.Writer, t *tensor) error {
	defer func() {
		for i := range ring {
			ring[i].working.Wait()
		}
		if columns, isTransposed := t.view.(*transposition); isTransposed {
			columns.band = nil
		}
	}()
	if t.isUnchanged() {
		ring[0].in = resize(ring[0].in, 1<<20)
		_, err := io.CopyBuffer(w, io.NewSectionReader(t.shard.data, t.offset, int64(t.Bytes())), ring[0].in)
		return err
	}
	terms := make([]term, len(t.products))
	for i, p := range t.products {
		var err error
		if terms[i], err = p.load(); err != nil {
			return err
		}
	}
	rows := t.Values() / t.columns()
	step := max(chunkValues/t.columns(), 1)
	chunks := (rows + step - 1) / step
	started := 0
	for written := range chunks {
		for ; started < min(chunks, written+len(ring)); started++ {
			ring[started%len(ring)].start(t, terms, started*step, min(step, rows-started*step))
		}
		c := &ring[written%len(ring)]
		if c.working.Wait(); c.err != nil {
			return fmt.Errorf("%s: tensor %s: %w", t.shard.label, t.name, c.err)
		}
		if _, err := w.Write(c.out); err != nil {
			return err
		}
	}
	return nil
}

// isUnchanged holds for a GGUF file's tensor that can be copied, whatever its type.
func (t *tensor) isUnchanged() bool {
	return t.shard.inOrder && (t.Type == t.kind && len(t.products) == 0 || t.Values() == 0)
}

// columns is 1 for a vector.
func (t *tensor) columns() int {
	if len(t.Shape) == 1 {
		return 1
	}
	return cmp.Or(t.rowLength, t.Shape[0])
}

func (c *chunk) start(t *tensor, terms []term, first, rows int) {
	count := rows * t.columns()
	c.in, c.values, c.out = resize(c.in, t.kind.RowBytes(count)), resize(c.values, count), resize(c.out, t.Type.RowBytes(count))
	read := sync.OnceValue(func() error { return t.readRows(c.in, first, t.kind.RowBytes(t.columns()), t.sourceRow) })
	if _, isTransposed := t.view.(*transposition); isTransposed || t.shard.inOrder {
		_ = read() // The worker gets the result.
	}
	c.working.Go(func() {
		if err := read(); err != nil {
			c.err = fmt.Errorf("cannot read it: %w", err)
		} else {
			c.err = c.convert(t, terms, first)
		}
	})
}

func (c *chunk) convert(t *tensor, terms []term, first int) error {
	if t.Type == quant.MXFP4 {
		copy(c.out, c.in)
		return nil
	}
	quant.Decode(t.kind, c.values, c.in)
	t.transform(c.values, t.columns())
	for _, term := range terms {
		if err := term.addTo(c.values, first); err != nil {
			return err
		}
	}
	if err := checkRange(c.values, t.Type); err != nil {
		return err
	}
	return quant.Encode(t.Type, c.out, c.values)
}

func (t traits) transform(values []float32, columns int) {
	if t.sourceColumn != nil {
		source := make([]float32, columns)
		for row := range slices.Chunk(values, columns) {
			copy(source, row)
			for column := range row {
				row[column] = source[t.sourceColumn(column)]
			}
		}
	}
	if t.adjust != nil {
		for i, value := range values {
			values[i] = t.adjust(value)
		}
	}
}

// checkRange refuses weights that would make the model answer NaN.
func checkRange(values []float32, target quant.Type) error {
	var bits uint32 // Magnitudes order as their bits do, and NaNs come last.
	for _, value := range values {
		bits = max(bits, math.Float32bits(value)&math.MaxInt32)
	}
	const largestHalf = 65504 // Quantized types store their scales as halves.
	limits := map[quant.Type]float32{
		quant.F16: largestHalf, quant.Q8_0: 127 * largestHalf, quant.Q4_0: 8 * largestHalf, quant.Q5_0: 16 * largestHalf,
		quant.Q5_1: largestHalf, quant.Q4_K: 32 * largestHalf, quant.Q5_K: 32 * largestHalf, quant.Q6_K: 2048 * largestHalf,
	}
	largest := math.Float32frombits(bits)
	if !(largest <= math.MaxFloat32) {
		return fmt.Errorf("it holds %v; the weights are damaged", largest)
	}
	if limit, limited := limits[target]; limited && largest > limit {
		return fmt.Errorf("it holds %g, which is too large for %s; convert with --quant bf16", largest, target)
	}
	return nil
}

func resize[T any](buffer []T, length int) []T { return slices.Grow(buffer[:0], length)[:length] }
