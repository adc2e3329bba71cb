package registry

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"

	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/model"
)

// A Kind is what a model does. The names are those of the APIs' capabilities.
type Kind string

// The kinds. No model is of the kind Any or Infill: the first asks for whatever
// model, and the second for one that generates and can fill in the middle.
const (
	Any      Kind = ""
	Generate Kind = "completion"
	Embed    Kind = "embedding"
	Rerank   Kind = "rerank"
	Infill   Kind = "insert"
)

// An Entry is a model that can be loaded. Config.Name is its name.
type Entry struct {
	Config loader.Config
	// Aliases are further names that choose it.
	Aliases []string
	// Weights is a GGUF file, which stays mapped for as long as the entry is in use.
	Weights []byte
	// Err, unless nil, says why there are no Weights.
	Err error

	mutex  sync.Mutex
	header *loader.Header // from when it is read until Rest
	card   *Card
	traits *Traits
}

// A Card describes a model. It refers to nothing in the model's file.
type Card struct {
	Name    string
	Aliases []string
	// Err says why the header cannot be read. The fields below are then zero.
	Err error

	Kind              Kind
	Sees              bool
	Parameters, Bytes int64
	Vocabulary        int
	TrainedContext    int
	// Metadata has the single values of the header, apart from the tokenizer's.
	Metadata gguf.Metadata
}

// Traits are what only a model's tokenizer and template can tell.
type Traits struct {
	Chats, Reasons, Infills bool
	Stop                    []string
}

// Name returns the model's name.
func (e *Entry) Name() string { return e.Config.Name }

// Header reads the model's header.
func (e *Entry) Header() (*loader.Header, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.read()
}

func (e *Entry) read() (_ *loader.Header, err error) {
	if e.Err != nil {
		return nil, fmt.Errorf("%s: %w", e.Name(), e.Err)
	}
	if e.header == nil {
		e.header, err = loader.Read(e.Weights, e.Config)
	}
	return e.header, err
}

// Rest gives back the memory that reading or running the model has taken.
func (e *Entry) Rest() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.rest()
}

func (e *Entry) rest() {
	e.header = nil
	mmap.Evict(e.Weights)
	mmap.Evict(e.Config.Projector)
	mmap.Evict(e.Config.Draft)
}

// Card describes the model, from its header the first time.
func (e *Entry) Card() Card {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.card == nil {
		e.card = &Card{Name: e.Name(), Aliases: e.Aliases}
		if h, err := e.read(); err != nil {
			e.card.Err = err
		} else {
			e.card.describe(h)
		}
	}
	return *e.card
}

func (c *Card) describe(h *loader.Header) {
	g := h.Graph
	c.Parameters, c.Bytes, c.Vocabulary, c.TrainedContext = g.Parameters, g.Bytes, g.Vocab, g.TrainedContext
	c.Sees = h.Projector != nil
	switch g.Pooling {
	case model.NoPooling:
		c.Kind = Generate
	case model.RankPooling:
		c.Kind = Rerank
	default:
		c.Kind = Embed
	}
	c.Metadata = maps.Clone(h.Metadata)
	maps.DeleteFunc(c.Metadata, func(key string, value any) bool {
		return strings.HasPrefix(key, "tokenizer.") || reflect.TypeOf(value).Kind() == reflect.Slice
	})
}

// Traits reads the model's tokenizer and template the first time. A model that cannot be read has none.
func (e *Entry) Traits() Traits {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.traits != nil {
		return *e.traits
	}
	e.traits = &Traits{}
	if e.header == nil {
		defer e.rest()
	}
	if h, err := e.read(); err == nil {
		e.traits.Stop = h.Defaults.Stop
		if text, err := h.LoadText(); err == nil {
			_, e.traits.Infills = text.Tokenizer.Infill()
			e.traits.Chats = text.Chat != nil
			e.traits.Reasons = text.Chat != nil && text.Chat.Reasons()
		}
	}
	return *e.traits
}
