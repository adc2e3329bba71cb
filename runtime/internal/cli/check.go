package cli

import (
	"fmt"

	"mkbundle/internal/dialect"
	"mkbundle/internal/gguf"
	"mkbundle/internal/units"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/tokenizer"
)

// CheckDefaults reports why no model could run with these default arguments, and
// returns the notes about them.
func CheckDefaults(defaults []string) (notes []string, err error) {
	packed, err := newOptions().applyDefaults(defaults)
	return packed.notes, err
}

// Check reports why a model could not run with these default arguments. It
// loads all that Run would, short of weights and of files that flags name:
// those need only exist where the bundle runs.
func Check(header []byte, size int64, defaults []string) error {
	o := newOptions()
	if _, err := o.applyDefaults(defaults); err != nil {
		return err
	}
	file, m, err := loadHeader(header, size)
	if err != nil {
		return err
	}
	vocabulary, err := tokenizer.Load(file.Metadata)
	if err != nil {
		return err
	}
	if vocabulary.Size() > m.Vocab {
		return fmt.Errorf("the tokenizer has %d tokens, but the model has embeddings for only %d", vocabulary.Size(), m.Vocab)
	}
	if _, err := o.generation.request(file.Metadata); err != nil {
		return err
	}
	if err := o.template.format.check(vocabulary); err != nil {
		return err
	}
	// A model whose own template is beyond us still completes text.
	if source := o.template.source; source.given && !source.isFile {
		_, err = chat.New(file.Metadata, vocabulary, chat.Options{Template: source.value, Variables: o.template.variables})
	}
	return err
}

// FirstArguments returns arguments with which to try a model that has passed Check.
func FirstArguments(header []byte, size int64) string {
	switch _, m, err := loadHeader(header, size); {
	case err != nil || m.Pooling == model.NoPooling:
		return "chat"
	case m.Pooling == model.RankPooling:
		return "--server"
	}
	return "embed -p Hello"
}

// loadHeader loads a model without its weights, so its program must not run.
func loadHeader(header []byte, size int64) (*gguf.File, *model.Model, error) {
	file, err := gguf.ParseHeader(header, size)
	if err != nil {
		return nil, nil, err
	}
	dialect.Standardize(file)
	release, err := fillMissing(file.Tensors)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	m, err := model.Load(file, model.Options{})
	return file, m, err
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
