package cli

import (
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/model"
)

// CheckDefaults reports why no model could run with these default arguments, and
// returns the notes about them.
func CheckDefaults(defaults []string) (notes []string, err error) {
	_, notes, err = flags.ParseDefaults(defaults)
	return notes, err
}

// Check reports why a model could not run with these default arguments. It
// loads all that Run would, short of weights and of files that flags name.
func Check(start []byte, size int64, defaults []string) error {
	config, _, err := flags.ParseDefaults(defaults)
	if err != nil {
		return err
	}
	header, err := loader.ReadStart(start, size, config)
	if err != nil {
		return err
	}
	return header.Check()
}

// CheckProjector reports why a model could not see with a projector. Each is the start of a GGUF file.
func CheckProjector(start []byte, size int64, projector []byte, projectorSize int64) error {
	return loader.CheckProjector(start, size, projector, projectorSize)
}

// FirstArguments returns arguments with which to try a model that has passed Check.
func FirstArguments(start []byte, size int64) string {
	switch h, err := loader.ReadStart(start, size, loader.Config{}); {
	case err != nil || h.Graph.Pooling == model.NoPooling:
		return "chat"
	case h.Graph.Pooling == model.RankPooling:
		return "--server"
	}
	return "embed -p Hello"
}
