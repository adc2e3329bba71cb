package op

// A Func is what an op computes: a pointer to one of the types in this file.
// Their comments are the specification, and the ref backend is its executable
// form. Ops may share a Func, and a backend may use that to share work.
type Func interface {
	// Kind is the name of the function, without its parameters.
	Kind() string
	// check reports why the function cannot map in to out.
	check(in []Value, out Value) error
}

// Embed has no input. Each output row is the row of Table that the batch's
// token names.
type Embed struct {
	Table *Matrix
}

// Norm scales its input to a root mean square of one, and multiplies by Gain:
//
//	y[i] = x[i] / sqrt(mean(x²) + Epsilon) * Gain[i]
//
// A row longer than Gain is normalized in separate groups of len(Gain) values.
type Norm struct {
	Gain    []float32
	Epsilon float32
}

// MatMul multiplies each input row by the transpose of Weights:
//
//	y[r] = dot(Weights row r, x) + Bias[r]
//
// Bias may be nil. With quantized weights a backend may round x to 8 bits, in
// blocks of at most 256 values. With F16 or BF16 weights it may round x to
// that type.
type MatMul struct {
	Weights *Matrix
	Bias    []float32
}

// Add sums its two inputs.
type Add struct{}

// GLU gates its second input with the SiLU of its first:
//
//	y[i] = gate[i] / (1 + exp(-gate[i])) * up[i]
type GLU struct{}

// Rope rotates pairs of values within each head by an angle that grows with
// the row's position. For pair i, with angle = float32(position) * Freqs[i]
// rounded to float32:
//
//	a, b = Scale * (a*cos(angle) - b*sin(angle)), Scale * (a*sin(angle) + b*cos(angle))
//
// Pair i is values 2i and 2i+1 of the head, or with Halves, values i and
// i+len(Freqs). Values past the first 2*len(Freqs) of a head are copied.
type Rope struct {
	HeadWidth int
	Freqs     []float32
	Scale     float32
	Halves    bool
}

// Attention takes queries, keys and values. It first applies the batch's page
// copies to Cache and stores every row's key and value there, rounded to F16.
// Then each query head attends to the cached positions of its own sequence:
//
//	y = sum over p of softmax(Scale * dot(q, key[p]))[p] * value[p]
//
// Query head h uses cache head h / (Heads / Cache.Heads).
type Attention struct {
	Cache *Cache
	Heads int
	Scale float32
	// Window, unless zero, hides from position t every p <= t-Window.
	Window int
	// Bidirectional lets a row see to the end of its span, and not only to its
	// own position.
	Bidirectional bool
	// Sinks, unless nil, gives each query head one more score. It joins the
	// softmax unscaled and has no value.
	Sinks []float32
}

// A Cache holds a key and a value for each position of each page. It is private
// to the ops that name it, which are therefore placed on one device.
type Cache struct {
	Name  string
	Heads int
	// HeadWidth is the length of one head of a query, key or value.
	HeadWidth int
	// Window, unless zero, puts the cache in the sliding group, which has page
	// numbers of its own and forgets old positions. No op on the cache may have
	// a wider window.
	Window int
}

// A State is what a recurrent op carries from each token of a sequence to the
// next. It has a slot for each sequence, and is private to one op.
type State struct {
	Name   string
	Floats int
}

// A Recurrent function keeps a State.
type Recurrent interface {
	Func
	Keeps() *State
}

// MaxHeadWidth is the widest head that a program may have.
const MaxHeadWidth = 512

// Select keeps the rows of its input whose tokens want logits, in order.
type Select struct{}

// Kind implements Func.
func (*Embed) Kind() string { return "Embed" }

// Kind implements Func.
func (*Norm) Kind() string { return "Norm" }

// Kind implements Func.
func (*MatMul) Kind() string { return "MatMul" }

// Kind implements Func.
func (*Add) Kind() string { return "Add" }

// Kind implements Func.
func (*GLU) Kind() string { return "GLU" }

// Kind implements Func.
func (*Rope) Kind() string { return "Rope" }

// Kind implements Func.
func (*Attention) Kind() string { return "Attention" }

// Kind implements Func.
func (*Select) Kind() string { return "Select" }
