package convert

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"mkbundle/internal/gguf"
)

// GGUF's pooling types.
const (
	meanPooling uint32 = 1 + iota
	firstPooling
	lastPooling
	rankPooling
)

const modulesFile = "modules.json"

// describePooling reads how sentence-transformers makes one vector of a text.
func describePooling(files *reader, b *builder) error {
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
		case "Dense":
			if err := b.dense(files, module.Path); err != nil {
				return err
			}
		default:
			return files.errorf(modulesFile, "the module %.40q is not supported; only pooling, dense layers and normalizing may follow the model", kind)
		}
	}
	return describePrompts(files, b.metadata)
}

// dense adds a linear layer that follows the pooling, from a folder of its own.
func (b *builder) dense(files *reader, folder string) error {
	var c struct {
		In         uint32 `json:"in_features"`
		Out        uint32 `json:"out_features"`
		Activation string `json:"activation_function"`
	}
	settings, weights := path.Join(folder, configFile), path.Join(folder, weightsFile)
	if !isInside(weights) || !files.has(settings) || !files.has(weights) {
		return files.errorf(modulesFile, "%.80q lacks %s or %s; the download is incomplete", folder, configFile, weightsFile)
	}
	if err := files.json(settings, &c); err != nil {
		return err
	}
	if !strings.HasSuffix(c.Activation, ".Identity") || len(b.denseShards) == 2 {
		return files.errorf(settings, "only two dense layers are supported, and only without an activation; this has %.80q", c.Activation)
	}
	s, err := readShard(files, weights)
	if err != nil {
		return err
	}
	name := fmt.Sprint("dense_", 2+len(b.denseShards))
	b.denseShards = append(b.denseShards, s)
	for _, source := range s.tensors {
		b.unused[name+"."+source.Name] = stored{s, source}
	}
	b.set(name+"_feat_in", c.In)
	b.set(name+"_feat_out", c.Out)
	b.module(name, name+".linear", traits{delicate: true}, c.Out, c.In)
	return nil
}

// describePrompts keeps the prefixes that the model wants before queries, documents and so on.
func describePrompts(files *reader, metadata gguf.Metadata) error {
	var c struct {
		Prompts map[string]string
		Default string `json:"default_prompt_name"`
	}
	if err := files.json("config_sentence_transformers.json", &c); err != nil {
		return err
	}
	for name, prompt := range c.Prompts {
		metadata["tokenizer.prompts."+name] = prompt
	}
	if c.Default != "" {
		metadata["tokenizer.default_prompt"] = c.Default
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
