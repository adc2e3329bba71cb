package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/registry"
)

// A Folder holds the bundles and GGUF files of a folder, all mapped. So a process
// can load their models after it has given up opening files.
type Folder struct {
	// Entries are in the order of the files' names. A damaged file has one that says what is wrong.
	Entries []*registry.Entry
	files   []*File
}

// OpenFolder opens the files in a folder, apart from those at the paths in skip.
// Their models get names that those in taken do not have.
func OpenFolder(ctx context.Context, path string, skip []string, taken []*registry.Entry, user *flags.Options, from flags.Files) (*Folder, error) {
	listing, err := os.ReadDir(path)
	if err != nil {
		return nil, fmt.Errorf("cannot list the folder of models: %w", err)
	}
	folder, failures := &Folder{}, map[string]error{}
	opened := map[string]*File{}
	for _, item := range listing {
		if strings.HasPrefix(item.Name(), ".") {
			continue
		}
		f, err := Open(filepath.Join(path, item.Name()))
		if err != nil {
			failures[item.Name()] = err
			continue
		}
		opened[item.Name()], folder.files = f, append(folder.files, f)
		for _, w := range f.Weights {
			skip = append(skip, w.File) // a bundle's side file is no model of its own
		}
	}
	skipped := statAll(skip)
	for _, item := range listing {
		name := item.Name()
		if info, err := os.Stat(filepath.Join(path, name)); err == nil && slices.ContainsFunc(skipped, func(s fs.FileInfo) bool { return os.SameFile(s, info) }) {
			continue
		}
		var entries []*registry.Entry
		f, err := opened[name], failures[name]
		if f != nil && !f.isAccessory() {
			entries, err = f.Entries(ctx, user.ForForeignFile(), from)
		}
		if err != nil && (!errors.Is(err, errForeign) || strings.EqualFold(filepath.Ext(name), ".gguf")) {
			entries = []*registry.Entry{failed(path, name, err)}
		}
		for _, e := range entries {
			nameInFolder(e, name, len(entries) > 1, slices.Concat(taken, folder.Entries))
			folder.Entries = append(folder.Entries, e)
		}
	}
	return folder, nil
}

func statAll(paths []string) (infos []fs.FileInfo) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}

// failed stands for a file that cannot be opened. Clients see the error, so it leaves out the folder.
func failed(folder, name string, cause error) *registry.Entry {
	text := strings.ReplaceAll(cause.Error(), filepath.Join(folder, name), name)
	e := &registry.Entry{Err: errors.New(strings.TrimPrefix(text, name+": "))}
	e.Config.Name = name
	return e
}

// isAccessory reports a GGUF file that only goes with a model: a projector or an adapter.
func (f *File) isAccessory() bool {
	if f.Members != nil {
		return false
	}
	data := f.Weights[0].Data
	defer mmap.Evict(data)
	file, err := gguf.Parse(data)
	if err != nil {
		return false
	}
	kind, _ := file.Metadata.String("general.type")
	architecture, _ := file.Metadata.String("general.architecture")
	return kind == "adapter" || kind == "mmproj" || architecture == "clip"
}

// nameInFolder names a model by its file, as FILE or, if that holds several, as FILE/MODEL.
// The extension is left out unless another model has that name. Its own names become aliases.
func nameInFolder(e *registry.Entry, file string, oneOfSeveral bool, earlier []*registry.Entry) {
	stem := file
	if extension := filepath.Ext(file); slices.Contains([]string{".gguf", ".bin", ".exe"}, strings.ToLower(extension)) {
		stem = strings.TrimSuffix(file, extension)
	}
	own, names := e.Name(), []string{stem, file}
	if oneOfSeveral {
		names = []string{stem + "/" + own, file + "/" + own}
	}
	if slices.ContainsFunc(earlier, func(other *registry.Entry) bool { return strings.EqualFold(other.Name(), names[0]) }) {
		names = names[1:]
	}
	e.Config.Name = names[0]
	for _, alias := range append(names[1:], own) {
		if alias != e.Name() && !slices.Contains(e.Aliases, alias) {
			e.Aliases = append(e.Aliases, alias)
		}
	}
}

// Close unmaps the files, after their models have been closed.
func (f *Folder) Close() (err error) {
	for _, file := range f.files {
		err = errors.Join(err, file.Close())
	}
	return err
}
