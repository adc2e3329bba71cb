package loader

import (
	"cmp"
	"errors"
	"fmt"

	"mkbundle/internal/dialect"
	"mkbundle/internal/gguf"
)

func (c *Config) speculates() bool { return !c.NoSpeculation && c.Outputs == 0 }

// readDraft returns nil for a model that has no drafter's file to use.
func readDraft(c *Config, model *gguf.File) (file *gguf.File, err error) {
	if c.Draft == nil || !c.speculates() {
		return nil, nil
	}
	if file = c.draftFile; file == nil {
		if file, err = dialect.Parse(c.Draft); err != nil {
			return nil, err
		}
	}
	// Sizes of one family differ in their padding, and in a few special tokens.
	own, _ := file.Metadata.Strings("tokenizer.ggml.tokens")
	wanted, _ := model.Metadata.Strings("tokenizer.ggml.tokens")
	same := 0
	for i := range min(len(own), len(wanted)) {
		if own[i] == wanted[i] {
			same++
		}
	}
	if 100*same < 99*len(wanted) {
		return nil, errors.New("its vocabulary is not the model's")
	}
	return file, nil
}

// draftNote returns a sentence if the model was meant to have a drafter, and lacks it.
func (h *Header) draftNote() string {
	if h.Graph.DraftError == nil {
		return ""
	}
	return fmt.Sprintf("%s cannot draft for %s: %v", cmp.Or(h.Config.DraftName, "its MTP head"), h.Config.Name, h.Graph.DraftError)
}

// CheckDraft reports why a drafter could not serve a model. Each is the start of a GGUF file.
func CheckDraft(start []byte, size int64, draft []byte, draftSize int64) error {
	file, err := gguf.ParseHeader(draft, draftSize)
	if err != nil {
		return err
	}
	dialect.Standardize(file)
	release, err := fillMissing(file.Tensors)
	if err != nil {
		return err
	}
	defer release()
	h, err := ReadStart(start, size, Config{Draft: draft, draftFile: file})
	switch {
	case err != nil:
		return err
	case h.Graph.DraftError == nil && h.Graph.Draft == nil:
		return errors.New("that model generates no text")
	}
	return h.Graph.DraftError
}
