package loader

import (
	"fmt"

	"mkbundle/internal/dialect"
	"mkbundle/internal/gguf"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/tokenizer"
	"mkbundle/runtime/internal/vision"
)

// ReadStart is Read for the start of a file of size bytes. The result must not be loaded.
func ReadStart(start []byte, size int64, c Config) (*Header, error) {
	file, err := gguf.ParseHeader(start, size)
	if err != nil {
		return nil, err
	}
	dialect.Standardize(file)
	release, err := fillMissing(file.Tensors)
	if err != nil {
		return nil, err
	}
	defer release()
	return newHeader(file, c)
}

// CheckProjector is ReadStart and Check for a model with a projector, of which it also has only the start.
func CheckProjector(start []byte, size int64, projector []byte, projectorSize int64) error {
	file, err := gguf.ParseHeader(projector, projectorSize)
	if err != nil {
		return err
	}
	release, err := fillMissing(file.Tensors)
	if err != nil {
		return err
	}
	defer release()
	h, err := ReadStart(start, size, Config{Projector: projector, projectorFile: file})
	if err != nil {
		return err
	}
	return h.Check()
}

// Check reports what would fail in a load, short of the weights and the devices.
func (h *Header) Check() error {
	vocabulary, err := tokenizer.Load(h.Metadata)
	if err != nil {
		return err
	}
	if vocabulary.Size() > h.Graph.Vocab {
		return fmt.Errorf("the tokenizer has %d tokens, but the model has embeddings for only %d", vocabulary.Size(), h.Graph.Vocab)
	}
	if h.Projector != nil {
		if err := vision.Match(h.Projector, vocabulary); err != nil {
			return h.Config.blameProjector(err)
		}
	}
	template := h.Config.Template
	if !template.Format.IsZero() {
		if _, err := grammar.NewVocabulary(vocabulary).Parse(template.Format); err != nil {
			return err
		}
	}
	// A model whose own template is beyond us still completes text.
	if template.Template != "" {
		_, err = chat.New(h.Metadata, vocabulary, template)
	}
	return err
}

// fillMissing gives zeros to the tensors that lie beyond the header.
func fillMissing(tensors []gguf.Tensor) (release func(), err error) {
	largest := 1
	for i := range tensors {
		if tensors[i].Data == nil {
			largest = max(largest, tensors[i].Bytes())
		}
	}
	data, release, err := zeros(largest)
	if err != nil {
		return nil, fmt.Errorf("cannot address a tensor of %s: %w", units.Bytes(int64(largest)), err)
	}
	for i := range tensors {
		if tensors[i].Data == nil {
			tensors[i].Data = data[:tensors[i].Bytes()]
		}
	}
	return release, nil
}
