// Package model turns a GGUF file into a program of ops. An architecture is one
// short function over the builder, in a file of its own.
package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/op"
)

// architectures lists every architecture by its GGUF name.
var architectures = map[string]func(*builder){
	"apertus":         apertus,
	"bert":            bert,
	"deepseek2":       deepseek2,
	"gemma-embedding": gemmaEmbedding,
	"gemma2":          gemma2,
	"gemma3":          gemma3,
	"gemma4":          gemma4,
	"glm4":            glm4,
	"glm4moe":         glm4MoE,
	"gpt-oss":         gptOSS,
	"gpt2":            gpt2,
	"granite":         granite,
	"granitehybrid":   granite,
	"granitemoe":      granite,
	"lfm2":            lfm2,
	"lfm2moe":         lfm2,
	"lfm3":            lfm3,
	"llama":           llama,
	"mistral3":        mistral3,
	"modern-bert":     modernBERT,
	"mpnet":           mpnet,
	"nemotron_h":      nemotronH,
	"nemotron_h_moe":  nemotronH,
	"nomic-bert":      nomicBERT,
	"phi3":            phi3,
	"qwen2":           qwen2,
	"qwen3":           qwen3,
	"qwen3moe":        qwen3,
	"qwen3next":       qwen3Next,
	"qwen3vl":         qwen3,
	"qwen3vlmoe":      qwen3,
	"qwen35":          qwen35,
	"qwen35moe":       qwen35,
	"smollm3":         smolLM3,
}

// Architectures lists the GGUF names of those that Load accepts.
func Architectures() []string { return slices.Sorted(maps.Keys(architectures)) }

// A Model is a checked program and the facts that its users need. The program
// points into the file's data, which must stay mapped.
type Model struct {
	Name, Architecture string
	// Vocab is the number of tokens, and Width that of the values in a row of
	// the program's result. They are equal in a model that generates.
	Vocab, Width   int
	TrainedContext int
	// Pooling is NoPooling in a model that generates. In any other the program's
	// result is not logits, but a vector for each row that asks for one.
	Pooling Pooling
	// Bidirectional models must see a whole text in one span that starts at 0.
	Bidirectional bool
	// LearnedPositions is set if no sequence can be longer than TrainedContext.
	LearnedPositions bool
	// Fed is the width of the program's input, or zero without a projector.
	Fed int
	// WholePictures is set if a picture's rows see one another, and so must be one span that is marked Whole.
	WholePictures bool
	// Parameters and Bytes total the file's tensors.
	Parameters, Bytes int64
	Program           *op.Program
	// Draft is nil without a drafter. DraftError then says why, if the model was meant to have one.
	Draft      *Draft
	DraftError error
}

// A Pooling says how the rows of a text become one result.
type Pooling int

// The poolings have the numbers that GGUF gives them.
const (
	NoPooling Pooling = iota
	MeanPooling
	FirstPooling
	LastPooling
	// RankPooling finds a reranker's score in the first value of the first row.
	RankPooling
)

// Options are the user's choices that change a program.
type Options struct {
	// Keys and Values are the types of every cache.
	Keys, Values op.CacheType
	// Context is the longest sequence that will be run, or zero for the trained
	// length. Phi chooses its RoPE factors by it.
	Context int
	// Embedding makes a model that could generate yield its last hidden rows
	// instead, pooled as the file says, or else by LastPooling. A file that
	// names a pooling does so anyway.
	Embedding bool
	// Projector, unless nil, gives the program an input for its rows. One that does not fit is a *MismatchError.
	Projector *Projector
	// Drafts adds a drafter to a model that generates: the one in DraftFile, or else the model's own head, if it has one.
	Drafts    bool
	DraftFile *gguf.File
}

// Load builds the program of a model. It fails, naming the cause, on an unknown
// architecture, on metadata that it cannot honour, and on a tensor that is
// missing, misshapen, of an unsupported type or left unused.
func Load(f *gguf.File, o Options) (*Model, error) {
	b, record, err := builderFor(f, o)
	if err != nil {
		return nil, err
	}
	if o.Projector != nil {
		b.matchProjector()
	}
	if b.err == nil {
		record(b)
	}
	passes := b.drafter()
	program, err := b.finish()
	if err != nil {
		return nil, err
	}
	for _, pass := range passes {
		program.AddPass("draft.", pass)
	}
	m := b.model
	m.Program = program
	m.Name, _ = f.Metadata.String("general.name")
	for _, t := range f.Tensors {
		m.Parameters += int64(t.Values())
		m.Bytes += int64(len(t.Data))
	}
	return &m, nil
}

// builderFor returns a builder that has read the file's shape, and the file's architecture.
func builderFor(f *gguf.File, o Options) (*builder, func(*builder), error) {
	name, ok := f.Metadata.String("general.architecture")
	if !ok {
		return nil, nil, errors.New("the file names no architecture (general.architecture); it is not a language model")
	}
	record, ok := architectures[name]
	if !ok {
		return nil, nil, fmt.Errorf("the architecture %.40q is not supported; these are: %s", name, strings.Join(Architectures(), ", "))
	}
	b := newBuilder(f, name, o)
	b.readShape()
	return b, record, b.err
}
