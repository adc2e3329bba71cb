package convert

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"
)

// GGUF's pooling types.
const (
	meanPooling uint32 = 1 + iota
	firstPooling
	lastPooling
	rankPooling
)

// describePooling reads how sentence-transformers makes one vector of a text.
func describePooling(files *reader, b *builder) error {
	const modulesFile = "modules.json"
	var modules []struct{ Type, Path string }
	if err := files.json(modulesFile, &modules); err != nil {
		return err
	}
	for _, module := range modules {
		switch kind := module.Type[strings.LastIndex(module.Type, ".")+1:]; kind {
		case "Transformer", "Normalize":
		case "Pooling":
			name := path.Join(module.Path, configFile)
			if !isInside(name) || !files.has(name) {
				return files.errorf(modulesFile, "%.80q is missing; the download is incomplete", name)
			}
			pooling, err := readPooling(files, name)
			if err != nil {
				return err
			}
			b.set("pooling_type", pooling)
		default:
			return files.errorf(modulesFile, "the module %.40q is not supported; only pooling and normalizing may follow the model", kind)
		}
	}
	return nil
}

func readPooling(files *reader, name string) (uint32, error) {
	var keys map[string]any
	if err := files.json(name, &keys); err != nil {
		return 0, err
	}
	var modes []string
	for key, value := range keys {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && value == true {
			modes = append(modes, mode)
		}
	}
	if mode, ok := keys["pooling_mode"].(string); ok {
		modes = []string{mode}
	}
	slices.Sort(modes)
	switch mode := strings.Join(modes, "+"); mode {
	case "mean", "mean_tokens":
		return meanPooling, nil
	case "cls", "cls_token":
		return firstPooling, nil
	case "lasttoken":
		return lastPooling, nil
	default:
		return 0, files.errorf(name, "the pooling %.80q is not supported; mean, cls and lasttoken are", mode)
	}
}

// isInside reports whether a name that one of a model's files gives stays in its folder.
func isInside(name string) bool {
	return fs.ValidPath(name) && !strings.Contains(name, `\`) && !strings.ContainsFunc(name, unicode.IsControl)
}
