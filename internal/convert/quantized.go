package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/quant"
)

// The checkpoints that are quantized already, and convert all the same.

// quantization is config.json's quantization_config.
type quantization struct {
	Method string `json:"quant_method"`
	Format string `json:"format"`
}

func (q *quantization) check() error {
	if q == nil || slices.Contains([]string{"fp8", "fbgemm_fp8", "mxfp4"}, q.Method) || q.Format == "float-quantized" {
		return nil
	}
	return fmt.Errorf("the weights are quantized already, by %.40q, and of such only FP8 and gpt-oss's MXFP4 convert; use the original model or a GGUF of it",
		cmp.Or(q.Format, q.Method))
}

// scaledBytes reads FP8 matrices as F32. Each block of rows and columns has a scale.
type scaledBytes struct {
	bytes, scales origin
	rows, columns axis
}

// An axis is a dimension that is cut into blocks, of which the last may be short.
type axis struct{ length, block, blocks int }

// newAxis finds the size of the blocks by their number. Sizes are powers of two.
func newAxis(length, blocks int) (_ axis, fits bool) {
	block := 1
	for block < length && block*blocks < length {
		block *= 2
	}
	return axis{length, block, blocks}, (length+block-1)/block == blocks
}

// takeFP8 also takes the matrix's scales: one, one for each row, or one for each block.
func (m *mapper) takeFP8(bytes origin, shape []int) origin {
	source := m.either(bytes.name+"_scale_inv", bytes.name+"_scale") // Both multiply.
	given := m.unused[source].source.Shape
	scales := m.takeFloats(source, given)
	blocks := slices.Concat(given, slices.Repeat([]int{1}, len(shape)))[:len(shape)]
	outer := len(shape) - 2
	rows, rowsFit := newAxis(shape[outer], blocks[outer])
	columns, columnsFit := newAxis(shape[outer+1], blocks[outer+1])
	if !rowsFit || !columnsFit || len(given) > len(shape) || !slices.Equal(blocks[:outer], shape[:outer]) {
		m.fail("tensor %s has the shape %.80s, which does not fit an FP8 matrix of %v", source, fmt.Sprint(given), shape)
	}
	// Activations and caches stay floats.
	for _, unneeded := range []string{"input_scale", "activation_scale", "input_scale_ub"} {
		m.ignore(strings.TrimSuffix(bytes.name, "weight") + unneeded)
	}
	return origin{shard: bytes.shard, name: bytes.name, kind: quant.F32, view: scaledBytes{bytes, scales, rows, columns}}
}

func (s scaledBytes) ReadAt(data []byte, offset int64) (int, error) {
	first, values := int(offset/4), make([]float32, len(data)/4)
	if err := s.bytes.readValues(values, first); err != nil {
		return 0, err
	}
	scales, loaded := make([]float32, s.columns.blocks), -1
	for done := 0; done < len(values); {
		row, column := (first+done)/s.columns.length, (first+done)%s.columns.length
		if band := row/s.rows.length*s.rows.blocks + row%s.rows.length/s.rows.block; band != loaded {
			if err := s.scales.readValues(scales, band*len(scales)); err != nil {
				return 0, err
			}
			loaded = band
		}
		count := min(len(values)-done, s.columns.length-column, s.columns.block-column%s.columns.block)
		scale := scales[column/s.columns.block]
		for i := range count {
			values[done+i] *= scale
		}
		done += count
	}
	return len(data), quant.Encode(quant.F32, data, values)
}

// mxfp4Blocks reads gpt-oss's experts as GGUF's blocks, which hold the same bits: a
// scale, and then code i beside code i+16, where the checkpoint pairs neighbours.
type mxfp4Blocks struct{ codes, scales origin }

const mxfp4Values, mxfp4CodeBytes, mxfp4BlockBytes = 32, 16, 17

func (m *mapper) takeMXFP4(source string, count, rows, columns uint32) origin {
	if columns%mxfp4Values != 0 {
		m.fail("tensor %s: rows of %d values cannot be MXFP4", source, columns)
	}
	shape := ints(count, rows, columns/mxfp4Values, mxfp4CodeBytes)
	codes, scales := m.takeBytes(source+"_blocks", "U8", shape), m.takeBytes(source+"_scales", "U8", shape[:3])
	return origin{shard: codes.shard, name: codes.name, kind: quant.MXFP4, view: mxfp4Blocks{codes, scales}}
}

func (b mxfp4Blocks) ReadAt(data []byte, offset int64) (int, error) {
	first, count := offset/mxfp4BlockBytes, len(data)/mxfp4BlockBytes
	codes, scales := make([]byte, count*mxfp4CodeBytes), make([]byte, count)
	_, codesErr := b.codes.ReadAt(codes, first*mxfp4CodeBytes)
	_, scalesErr := b.scales.ReadAt(scales, first)
	if err := cmp.Or(codesErr, scalesErr); err != nil {
		return 0, err
	}
	if slices.Contains(scales, 0xff) {
		return 0, errors.New("a scale is NaN; the weights are damaged")
	}
	for i, scale := range scales {
		from, to := codes[i*mxfp4CodeBytes:][:mxfp4CodeBytes], data[i*mxfp4BlockBytes:][:mxfp4BlockBytes]
		to[0] = scale
		for k, early := range from[:mxfp4CodeBytes/2] {
			late := from[mxfp4CodeBytes/2+k]
			to[1+2*k], to[2+2*k] = early&0xf|late<<4, early>>4|late&0xf0
		}
	}
	return len(data), nil
}
