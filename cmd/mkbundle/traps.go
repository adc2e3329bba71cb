package main

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"mkbundle/internal/argfile"
	"mkbundle/internal/launcher"
)

// What packs well, and then does not do what its maker meant.

const keyFlag, keyFileFlag = "--api-key", "--api-key-file"

// Flags whose file may be a member of the bundle, and those that only look on the disk.
var (
	memberFlags = strings.Fields(`-f --file -sysf --system-prompt-file --chat-template-file --grammar-file -jf --json-schema-file
		--api-key-file --ssl-cert-file --ssl-key-file --image`)
	diskFlags = map[string]string{
		"-m --model":        "the bundle's own model needs no -m, and another goes before -- as NAME=MODEL",
		"-mm --mmproj":      "give --mmproj FILE before --",
		"-md --model-draft": "give --draft MODEL before --",

		"--models-dir --prompt-cache --session -o --output": "name a place on the disk",
	}
)

// valuesOf returns each value that the arguments give one of the flags.
func valuesOf(arguments []string, spellings ...string) (values []string) {
	for i := range arguments {
		pair := arguments[i:min(i+2, len(arguments))]
		if value, rest := argfile.Cut(pair[:1], spellings...); len(rest) == 0 {
			values = append(values, value)
		} else if value, rest := argfile.Cut(pair, spellings...); len(rest) == 0 {
			values = append(values, value)
		}
	}
	return values
}

// checkMembers refuses arguments with which the bundle could not start.
func (s settings) checkMembers() error {
	for _, path := range valuesOf(s.arguments, memberFlags...) {
		if name, isMember := strings.CutPrefix(path, "/zip/"); isMember {
			if _, carried := s.files[name]; !carried {
				return fmt.Errorf("the default arguments read %s, and the bundle has no such file; --add carries one", path)
			}
		}
	}
	for _, spellings := range slices.Sorted(maps.Keys(diskFlags)) {
		for _, flag := range strings.Fields(spellings) {
			if paths := valuesOf(s.arguments, flag); slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "/zip/") }) {
				return fmt.Errorf("the default arguments have %s %s, which cannot be in the bundle; %s", flag, paths[len(paths)-1], diskFlags[spellings])
			}
		}
	}
	return nil
}

// noteSecrets says what anyone who gets the bundle can read.
func (p *packing) noteSecrets(l *lineup) {
	if len(valuesOf(l.arguments, keyFlag)) > 0 {
		p.notef("Warning: the key of %s is packed in clear text, for anyone who has the file to read. LLAMA_API_KEY gives one at the start instead.", keyFlag)
	}
	keyFiles := valuesOf(l.arguments, keyFileFlag)
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		if slices.Contains(keyFiles, name) || slices.Contains(keyFiles, "/zip/"+name) || bytes.Contains(l.files[name], []byte("PRIVATE KEY-----")) {
			p.notef("Warning: the key in %s is packed in clear text, for anyone who has the file to read.", name)
		}
	}
}

// noteOtherModel is for a default -m that names no model of the bundle.
func (p *packing) noteOtherModel(l *lineup) {
	name, _ := argfile.Cut(l.arguments, "-m", "--model")
	if i := l.index(name); name != "" && (i < 0 || l.parts[i].Name == "") {
		p.notef("The default -m makes the bundle run the file %s where it is started, and not the packed model.", shellWord(name))
	}
}

// noteReplaced says what the arguments after -- do not repeat of the old defaults.
func (p *packing) noteReplaced(old []string) {
	if !p.hasDefaults || !slices.ContainsFunc(old, func(word string) bool { return !slices.Contains(p.defaults, word) }) {
		return
	}
	p.notef("The arguments after -- replace all the old defaults, which were: %s", quoteWithoutKeys(old))
	if len(valuesOf(old, keyFlag, keyFileFlag)) > 0 && len(valuesOf(p.defaults, keyFlag, keyFileFlag)) == 0 {
		p.notef("Warning: the old defaults required an API key, and the new ones do not.")
	}
}

// quoteWithoutKeys is quoteArguments for a note, which may end in a log.
func quoteWithoutKeys(arguments []string) string {
	if _, rest := argfile.Cut(arguments, keyFlag); len(rest) < len(arguments) {
		return strings.TrimSpace(quoteArguments(rest) + " " + keyFlag + " (hidden)")
	}
	return quoteArguments(arguments)
}

// noteExtension says when a file's name and its targets disagree.
func (p *packing) noteExtension(targets []string) {
	switch isExe, forWindows := strings.EqualFold(filepath.Ext(p.output), ".exe"), slices.Contains(targets, launcher.Windows); {
	case forWindows && !isExe:
		p.notef("On Windows, the file's name must end in .exe.")
	case isExe && !forWindows:
		p.notef("Despite its name, %s does not run on Windows; --target %s packs for that.", filepath.Base(p.output), launcher.Windows)
	}
}
