package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/argfile"
)

// The members that have a meaning.
const (
	modelMember    = "model.gguf"
	argsMember     = "args.json"
	manifestMember = "manifest.json"
	systemMember   = "system-prompt.txt"
	templateMember = "chat-template.jinja"
	licenseMember  = "LICENSE"
)

// textFlags has the flags that members stand for.
var textFlags = map[string]string{systemMember: "--system-prompt", templateMember: "--chat-template"}

// settings are a bundle's default arguments and its small files.
type settings struct {
	arguments []string
	files     map[string][]byte
	// lasting says that the arguments are a model's parameters, to which new ones add.
	lasting bool
}

// defaults returns the arguments, after those that the files stand for.
func (s settings) defaults() []string {
	var arguments []string
	for _, member := range []string{systemMember, templateMember} {
		if text := s.files[member]; len(text) > 0 {
			arguments = append(arguments, textFlags[member], string(text))
		}
	}
	return append(arguments, s.arguments...)
}

// readSettings reads the bundle's arguments, and the files that are wanted.
func readSettings(b *bundler.Bundle, wanted func(name string) bool) (settings, error) {
	s := settings{arguments: b.Args, files: map[string][]byte{}}
	room := int64(maxFileBytes)
	for name := range b.Members {
		if isWeights(b, name) || name == argsMember || !wanted(name) {
			continue
		}
		data, err := readAtMost(b.Files.Open, name, room)
		if err != nil {
			return s, err
		}
		s.files[name], room = data, room-int64(len(data))
	}
	return s, nil
}

func isWeights(b *bundler.Bundle, member string) bool {
	return slices.ContainsFunc(b.Weights, func(w bundler.Weights) bool { return w.Member() == member })
}

// settingFlags change settings.
type settingFlags struct {
	system                        *string // nil unless given
	systemFile, template, license string
	added                         []string
	defaults                      []string
	hasDefaults                   bool
}

func (f *settingFlags) register(flags *pflag.FlagSet) {
	flags.Func("system-prompt", "open each conversation with the system message `TEXT`", func(text string) error {
		f.system, f.systemFile = &text, ""
		return nil
	})
	flags.StringVar(&f.systemFile, "system-prompt-file", "", "read that message from `FILE`")
	flags.StringVar(&f.template, "chat-template-file", "", "use the Jinja template in `FILE` instead of the model's own")
	flags.StringVar(&f.license, "license", "", "carry `FILE` as LICENSE (default: the one that comes with the model)")
	flags.StringArrayVar(&f.added, "add", nil, "carry `FILE`, which default arguments can name as /zip/NAME; may be repeated")
}

// apply returns the old settings with the flags' arguments and the given files.
func (f *settingFlags) apply(old settings, given map[string][]byte) settings {
	s := settings{arguments: withoutOverriding(old.arguments, given), files: map[string][]byte{}}
	if f.hasDefaults && !old.lasting {
		s.arguments = nil
	}
	s.arguments = slices.Concat(s.arguments, f.defaults)
	maps.Copy(s.files, old.files)
	maps.Copy(s.files, given)
	if len(s.files[systemMember]) == 0 {
		delete(s.files, systemMember)
	}
	return s
}

// withoutOverriding drops the arguments that would override the given files.
func withoutOverriding(arguments []string, given map[string][]byte) []string {
	for member := range textFlags {
		if _, ok := given[member]; ok {
			_, arguments = argfile.Cut(arguments, spellingsOf(member, arguments)...)
		}
	}
	return arguments
}

// spellingsOf lists the flags that set the system prompt or the template among these
// arguments. After llamafile's words for a conversation, the flags of a prompt set the first.
func spellingsOf(member string, arguments []string) []string {
	if member == templateMember {
		return []string{"--chat-template", "--chat-template-file"}
	}
	has := func(words ...string) bool {
		return slices.ContainsFunc(arguments, func(a string) bool { return slices.Contains(words, a) })
	}
	spellings := []string{"-sys", "--system-prompt", "-sysf", "--system-prompt-file"}
	if has("--server", "--v2") || has("--chat", "-cnv", "--conversation") && !has("chat", "-st", "--single-turn") {
		return append(spellings, "-p", "--prompt", "-f", "--file")
	}
	return spellings
}

func (s settings) check() error {
	total := 0
	for _, data := range s.files {
		if total += len(data); total > maxFileBytes {
			return errFilesTooLarge
		}
	}
	return s.checkMembers()
}

// readFiles returns the members that the flags give.
func (f *settingFlags) readFiles() (files map[string][]byte, err error) {
	files = map[string][]byte{}
	if f.system != nil {
		files[systemMember] = []byte(*f.system)
	}
	for name, path := range map[string]string{systemMember: f.systemFile, templateMember: f.template, licenseMember: f.license} {
		read := readText
		if name == licenseMember { // A licence is carried byte for byte.
			read = readFile
		}
		if path != "" {
			if files[name], err = read(path); err != nil {
				return nil, err
			}
		}
	}
	for _, path := range f.added {
		name := filepath.Base(path)
		if _, taken := files[name]; taken || isKernelMember(name) || slices.Contains([]string{modelMember, argsMember, manifestMember}, name) {
			return nil, fmt.Errorf("--add %s: the name %s is taken in the bundle; rename the file", path, name)
		}
		if files[name], err = readFile(path); err != nil {
			return nil, err
		}
	}
	return files, nil
}
