package jit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"mkbundle/kernels"
)

// sourceFolder is where a bundle carries the kernel sources.
const sourceFolder = "kernels"

// SourceMembers returns the kernel sources, by their names in a bundle.
func SourceMembers() (map[string][]byte, error) {
	files, err := readTree(kernels.Sources())
	members := map[string][]byte{}
	for name, data := range files {
		members[path.Join(sourceFolder, name)] = data
	}
	return members, err
}

// checkedSources returns the sources that the bundle carries, or this program's
// own if it carries none. Launch geometry and argument lists are compiled into
// the program, so no other sources can work with it.
func checkedSources(bundle fs.FS) (fs.FS, error) {
	if bundle == nil {
		return kernels.Sources(), nil
	}
	if _, err := fs.Stat(bundle, sourceFolder); errors.Is(err, fs.ErrNotExist) {
		return kernels.Sources(), nil
	}
	carried, err := fs.Sub(bundle, sourceFolder)
	if err != nil {
		return nil, err
	}
	got, err := hashTree(carried)
	if err != nil {
		return nil, fmt.Errorf("reading the bundle's kernel sources: %w; download or create the bundle again", err)
	}
	if got != sourceHash() {
		return nil, errors.New("the bundle's kernel sources are not those of its runtime; create the bundle again")
	}
	return carried, nil
}

func readTree(tree fs.FS) (map[string][]byte, error) {
	files := map[string][]byte{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(tree, name)
		}
		return err
	})
	return files, err
}

// sourceHash identifies this program's kernel sources.
var sourceHash = sync.OnceValue(func() string {
	sum, _ := hashTree(kernels.Sources()) // embedded files cannot fail to be read
	return sum
})

func hashTree(tree fs.FS) (string, error) {
	files, err := readTree(tree)
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(hash, "%q %x\n", name, sha256.Sum256(files[name]))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
