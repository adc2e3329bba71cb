package op

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"mkbundle/internal/quant"
)

// Rope rotates pairs of values within each head by an angle that grows with
// the row's position. For pair i, with angle = float32(Steps) * Freqs[i]
// rounded to float32, and s = ScaleAt(the position's Base):
//
//	a, b = s * (a*cos(angle) - b*sin(angle)), s * (a*sin(angle) + b*cos(angle))
//
// Pair i is values 2i and 2i+1 of the head, or with Halves, values i and
// i+len(Freqs). Values past the first 2*len(Freqs) of a head are copied. Its
// rows may be selected ones.
type Rope struct {
	HeadWidth int
	Freqs     []float32
	Scale     float32
	Halves    bool
	// Growth, unless zero, raises the scale after every Period positions.
	Growth float32
	Period int
	// Axes, unless nil, makes it M-RoPE. It has ByPosition, ByRow or ByColumn for
	// each pair of one or more heads, and repeats over the rest.
	Axes []Index
}

// Steps returns how many times a pair of a head turns by its frequency: the
// position's Base, plus its Row or Column if that is the pair's axis.
func (f *Rope) Steps(p Position, head, pair int) int {
	if f.Axes != nil {
		if axis := f.Axes[(head*len(f.Freqs)+pair)%len(f.Axes)]; axis != ByPosition {
			return int(p.Base) + p.Along(axis)
		}
	}
	return int(p.Base)
}

// ScaleAt returns Scale * (1 + Growth * ln(1 + floor(position/Period))).
func (f *Rope) ScaleAt(position int) float32 {
	if f.Growth == 0 {
		return f.Scale
	}
	periods := position / f.Period
	return f.Scale * (1 + f.Growth*float32(math.Log1p(float64(periods))))
}

// Kind implements Func.
func (*Rope) Kind() string { return "Rope" }

func (f *Rope) check(in []Value, out Value) error {
	if len(f.Freqs) == 0 || 2*len(f.Freqs) > f.HeadWidth || out.Width%f.HeadWidth != 0 {
		return fmt.Errorf("cannot rotate %d pairs in heads of %d in a row of %d", len(f.Freqs), f.HeadWidth, out.Width)
	}
	if f.Axes != nil && (len(f.Axes) == 0 || len(f.Axes)%len(f.Freqs) != 0 || slices.Min(f.Axes) < ByPosition || slices.Max(f.Axes) > ByColumn) {
		return fmt.Errorf("has the axes %v for %d pairs", f.Axes, len(f.Freqs))
	}
	if f.Growth != 0 && f.Period <= 0 {
		return fmt.Errorf("grows every %d positions", f.Period)
	}
	return inputs(in, out.Selected, out.Width)
}

// Attention takes queries, keys and values. It first applies the batch's page
// copies to Cache and stores every row's key and value there, rounded to the
// cache's types. Then each query head attends to the cached positions of its
// own sequence:
//
//	y = sum over p of softmax(Scale * dot(q, key[p]))[p] * value[p]
//
// Query head h uses cache head h / (Heads / Cache.Heads).
//
// On a Latent cache it takes no values. Given queries alone it copies and stores
// nothing, and reads what an earlier op has left in Cache. Its rows may then be selected ones.
type Attention struct {
	Cache *Cache
	Heads int
	Scale float32
	// Window, unless zero, hides from position t every p <= t-Window.
	Window int
	// Bidirectional lets the rows of a span that is marked Whole see to its end, and
	// not only to their own positions. A Window then also hides every p >= t+Window.
	Bidirectional bool
	// Cap, unless zero, turns each scaled score s into Cap * tanh(s / Cap).
	Cap float32
	// DistanceBias, unless nil, is then added. It has a row for each query head, with
	// an entry for each p-t from -Reach to Reach. Those at the ends serve all beyond.
	DistanceBias []float32
	// Sinks, unless nil, gives each query head one more score. It joins the
	// softmax unscaled and has no value.
	Sinks []float32
}

// Reach returns the greatest distance that DistanceBias tells apart.
func (f *Attention) Reach() int { return len(f.DistanceBias) / f.Heads / 2 }

// A Cache holds a key and a value for each position of each page. It is private
// to the ops that name it, which are therefore placed on one device. The first
// of them stores, and the others only read.
type Cache struct {
	Name  string
	Heads int
	// HeadWidth is the length of one head of a query or key. So it is of a value,
	// unless NarrowValues gives a shorter one.
	HeadWidth, NarrowValues int
	// Latent keeps no values: each is the start of its key, and has the keys' type.
	Latent bool
	// Window, unless zero, puts the cache in the sliding group, which has page
	// numbers of its own and forgets old positions. No op on the cache may have
	// a wider window.
	Window       int
	Keys, Values CacheType
	// Transient lets all of its ops store, each over the last one's rows. It serves programs
	// that see every sequence in one span. A backend may then round queries, keys,
	// values and the softmax's weights to 16 bits in any way, and keep none of them.
	Transient bool
}

// A CacheType is how a cache rounds and stores its keys or its values.
type CacheType int

const (
	// CacheF16 keeps half-precision floats.
	CacheF16 CacheType = iota
	// CacheQ8 keeps each 32 values of a head as quant.Encode rounds a Q8_0 block.
	// Against such keys a backend may round the queries to 8 bits as well.
	CacheQ8
)

// Encoding returns the weight type that has the same rounding and size.
func (t CacheType) Encoding() quant.Type {
	if t == CacheQ8 {
		return quant.Q8_0
	}
	return quant.F16
}

// ValueWidth returns the length of one head of a value, and so of attention's result.
func (c *Cache) ValueWidth() int { return cmp.Or(c.NarrowValues, c.HeadWidth) }

// PositionBytes returns the size of one position's keys and values.
func (c *Cache) PositionBytes() int {
	keys := c.Heads * c.Keys.Encoding().RowBytes(c.HeadWidth)
	if c.Latent {
		return keys
	}
	return keys + c.Heads*c.Values.Encoding().RowBytes(c.ValueWidth())
}

// InputWidths returns those of the queries, the keys and, unless the cache is Latent, the values.
func (f *Attention) InputWidths() []int {
	c := f.Cache
	if c.Latent {
		return []int{f.Heads * c.HeadWidth, c.Heads * c.HeadWidth}
	}
	return []int{f.Heads * c.HeadWidth, c.Heads * c.HeadWidth, c.Heads * c.ValueWidth()}
}

// MaxHeadWidth is the widest head that a program may have.
const MaxHeadWidth = 576

// latentUnit divides the width of a Latent cache's values.
const latentUnit = 32

// Kind implements Func.
func (*Attention) Kind() string { return "Attention" }

func (f *Attention) check(in []Value, out Value) error {
	c := f.Cache
	switch {
	case c.HeadWidth <= 0 || c.HeadWidth > MaxHeadWidth:
		return fmt.Errorf("heads are %d wide; the limit is %d", c.HeadWidth, MaxHeadWidth)
	case c.NarrowValues < 0 || c.NarrowValues > c.HeadWidth:
		return fmt.Errorf("has values of %d with keys of %d", c.NarrowValues, c.HeadWidth)
	case c.Latent && (c.ValueWidth()%latentUnit != 0 || c.Values != c.Keys):
		return fmt.Errorf("has latent values of %d, which must be a multiple of %d and have the keys' type", c.ValueWidth(), latentUnit)
	case c.HeadWidth%c.Keys.Encoding().BlockValues() != 0:
		return fmt.Errorf("heads of %d values are not whole Q8_0 blocks", c.HeadWidth)
	case c.ValueWidth()%c.Values.Encoding().BlockValues() != 0:
		return fmt.Errorf("heads of %d values are not whole Q8_0 blocks", c.ValueWidth())
	case c.Heads <= 0 || f.Heads%c.Heads != 0 || out.Width != f.Heads*c.ValueWidth():
		return fmt.Errorf("%d query heads and %d cache heads of %d do not make a row of %d", f.Heads, c.Heads, c.ValueWidth(), out.Width)
	case f.Sinks != nil && len(f.Sinks) != f.Heads:
		return fmt.Errorf("has %d sinks for %d heads", len(f.Sinks), f.Heads)
	case f.DistanceBias != nil && len(f.DistanceBias) != f.Heads*(2*f.Reach()+1):
		return fmt.Errorf("has %d biases by distance for %d heads", len(f.DistanceBias), f.Heads)
	case f.Scale == 0 && (f.Cap != 0 || f.DistanceBias != nil):
		return errors.New("has a cap or a bias on scores whose scale is zero")
	case f.Window < 0 || c.Window < 0 || c.Window > 0 && (f.Window == 0 || f.Window > c.Window):
		return fmt.Errorf("has a window of %d on a cache with a window of %d", f.Window, c.Window)
	case len(in) == 1:
		return inputs(in, out.Selected, f.InputWidths()[0])
	case out.Selected:
		return errNeedsBatch
	}
	return inputs(in, false, f.InputWidths()...)
}
