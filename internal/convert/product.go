package convert

import (
	"fmt"
	"slices"

	"mkbundle/internal/quant"
)

// A product is an adapter's low-rank term for a tensor. Its traits put the rows and
// columns in the tensor's order.
type product struct {
	change
	order traits
}

// A term is a product with its right matrix in memory: a row for each rank, scaled.
// The left one has a row for each of the tensor's, so it is read in chunks.
type term struct {
	product
	scaled []float32
}

func (p product) load() (term, error) {
	rank, columns := p.right.dimensions()
	scaled, err := p.right.read(0, rank, nil)
	traits{sourceColumn: p.order.sourceColumn, adjust: func(value float32) float32 { return value * p.scale }}.transform(scaled, columns)
	return term{p, scaled}, err
}

// addTo adds the term to whole rows of its tensor, from the row first on.
func (t term) addTo(values []float32, first int) error {
	rank, columns := t.right.dimensions()
	left, err := t.left.read(first, len(values)/columns, t.order.sourceRow)
	if err != nil {
		return err
	}
	sum := make([]float32, columns) // apart from the weights, which are far larger
	for row := range slices.Chunk(values, columns) {
		clear(sum)
		addProduct(sum, left[:rank], t.scaled)
		for i, value := range sum {
			row[i] += value
		}
		left = left[rank:]
	}
	return nil
}

// addProduct adds a vector times a matrix to sum. The conversions keep compilers
// from fusing, so that every machine merges the same bits.
func addProduct(sum, vector, matrix []float32) {
	n := len(sum)
	for ; len(vector) >= 4; vector, matrix = vector[4:], matrix[4*n:] {
		a, b, c, d := vector[0], vector[1], vector[2], vector[3]
		rowA, rowB, rowC, rowD := matrix[:n], matrix[n:][:n], matrix[2*n:][:n], matrix[3*n:][:n]
		for i := range sum {
			sum[i] += (float32(a*rowA[i]) + float32(b*rowB[i])) + (float32(c*rowC[i]) + float32(d*rowD[i]))
		}
	}
	for k, a := range vector {
		for i, value := range matrix[k*n:][:n] {
			sum[i] += float32(a * value)
		}
	}
}

// read returns some rows of a factor, which sourceRow may choose.
func (f factor) read(first, rows int, sourceRow func(int) int) (values []float32, err error) {
	_, columns := f.dimensions()
	values = make([]float32, rows*columns)
	if f.transposed {
		err = f.readColumns(values, first, rows)
	} else {
		data := make([]byte, f.kind.RowBytes(len(values)))
		err = f.readRows(data, first, f.kind.RowBytes(columns), sourceRow)
		quant.Decode(f.kind, values, data)
	}
	if err == nil {
		err = checkRange(values, quant.F32)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: tensor %s: %w", f.shard.label, f.name, err)
	}
	return values, nil
}

// readColumns makes rows of count stored columns. Only embeddings need that, and
// their rows keep their order.
func (f factor) readColumns(values []float32, first, count int) error {
	stored, length := f.shape[0], f.shape[1]
	part := make([]float32, count)
	for row := range stored {
		if err := f.readValues(part, row*length+first); err != nil {
			return err
		}
		for i, value := range part {
			values[i*stored+row] = value
		}
	}
	return nil
}
