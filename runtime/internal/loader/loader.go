// Package loader puts a model together: header, program, plan, devices, engine,
// tokenizer and template. It knows no flags and prints nothing.
//
//	Read -> Header.Plan    what a load would do
//	     -> Header.Load    a Model, ready for requests
package loader

import (
	"cmp"
	"fmt"

	"mkbundle/internal/dialect"
	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// A Config says how to load one model. The zero value serves one request at a time.
type Config struct {
	// Name is the model's name in messages.
	Name string

	// Projector, unless nil, is the model's mmproj file, which must stay mapped as the weights do.
	Projector     []byte
	ProjectorName string
	projectorFile *gguf.File // Projector, if it is parsed already
	// ImageMaxTokens shrinks pictures that would take more. Zero is the family's default.
	ImageMaxTokens int

	// Draft, unless nil, is the file of a drafter, which must stay mapped too. One that cannot be used is only a note.
	Draft     []byte
	DraftName string
	draftFile *gguf.File // Draft, if it is parsed already

	// Context, Rows, Outputs and Spans are those of plan.Options. Whoever sets
	// Outputs has a use for them, so there is then no speculation.
	Context, Rows, Outputs, Spans int
	Keys, Values                  op.CacheType
	NoSpeculation                 bool
	Placement                     plan.Placement

	// Embedding makes a model that could generate compute vectors instead.
	// Reranking refuses any model but a reranker.
	Embedding, Reranking bool
	// Pooling, unless nil, replaces the model's.
	Pooling *model.Pooling

	// Defaults returns the settings that a request leaves out. If it is nil, they are the model's own.
	Defaults func(gguf.Metadata) (engine.Request, error)
	Template chat.Options
	// System opens a conversation that brings no system message.
	System string
	// LockSystem has a server put System in place of a client's.
	LockSystem bool
}

// A Header is a model whose program is recorded and whose weights are untouched.
type Header struct {
	Config   Config
	Metadata gguf.Metadata
	Graph    *model.Model
	// Projector is nil if the model takes text alone.
	Projector *model.Projector
	// Defaults holds the settings of a request, and no prompt.
	Defaults engine.Request
	// Room bounds Plan and Load.
	Room Room

	weights []byte
	shape   plan.Options
	engine  engine.Options
}

// Read reads the header of a GGUF file, which must stay mapped while the result,
// or a model loaded from it, is in use.
func Read(weights []byte, c Config) (h *Header, err error) {
	err = mmap.Use(weights, func() (err error) {
		h, err = read(weights, c)
		return err
	})
	return h, err
}

func read(weights []byte, c Config) (*Header, error) {
	file, err := dialect.Parse(weights)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	// Or a part would be blamed for its missing tensors.
	if parts, _ := file.Metadata.Int("split.count"); parts > 1 {
		return nil, fmt.Errorf("%s is one of %d parts; mkbundle create joins them", c.Name, parts)
	}
	file.Metadata = detach(file.Metadata)
	h, err := newHeader(file, c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	h.weights = weights
	return h, nil
}

func newHeader(file *gguf.File, c Config) (h *Header, err error) {
	h = &Header{Config: c, Metadata: file.Metadata}
	if h.Projector, err = readProjector(&c); err != nil {
		return nil, err
	}
	draft, draftErr := readDraft(&c, file)
	h.Graph, err = model.Load(file, model.Options{
		Keys: c.Keys, Values: c.Values, Context: c.Context, Embedding: c.Embedding || c.Reranking, Projector: h.Projector,
		Drafts: c.speculates(), DraftFile: draft,
	})
	if err != nil {
		return nil, c.blameProjector(err)
	}
	h.Graph.DraftError = cmp.Or(draftErr, h.Graph.DraftError)
	if c.Defaults == nil {
		c.Defaults = ownDefaults
	}
	if h.Defaults, err = c.Defaults(file.Metadata); err != nil {
		return nil, err
	}
	return h, h.size()
}

func ownDefaults(metadata gguf.Metadata) (engine.Request, error) {
	params, err := sample.ModelDefaults(metadata)
	return engine.Request{MaxTokens: -1, Sampling: params}, err
}

// Plan returns the plan that Load would try first.
func (h *Header) Plan(d *Devices) (*plan.Plan, error) {
	host, gpus := d.within(h.room())
	return plan.Make(h.Graph.Program, host, gpus, h.shape)
}

// Tokenizer loads a model's tokenizer alone, so it works for any architecture.
func Tokenizer(weights []byte) (*tokenizer.Tokenizer, error) {
	file, err := dialect.Parse(weights)
	if err != nil {
		return nil, err
	}
	return tokenizer.Load(file.Metadata)
}
