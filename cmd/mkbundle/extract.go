package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/mmap"
	"mkbundle/internal/progress"
)

func extractFlags(folder *string) *pflag.FlagSet {
	flags := newFlags("extract")
	flags.StringVarP(folder, "output", "o", "", "write into `FOLDER` (default: model-files, for model.bin)")
	return flags
}

func extract(arguments []string) error {
	var folder string
	rest, err := parseFlags(extractFlags(&folder), arguments)
	if err != nil {
		return err
	}
	if len(rest) == 0 {
		return usagef("extract needs a bundle: mkbundle extract model.bin")
	}
	file := rest[0]
	folder = cmp.Or(folder, stem(file)+"-files")
	b, err := bundler.Open(file)
	if err != nil {
		return err
	}
	defer b.Close()
	names, err := chooseMembers(b, rest[1:], folder)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if err := b.Verify(ctx, nil); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if err := extractAll(ctx, b, names, folder); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Wrote %d of the bundle's files to %s\n", len(names), progress.Printable(folder))
	return nil
}

// chooseMembers returns the names that were asked for, or all, if none is in the folder yet.
func chooseMembers(b *bundler.Bundle, names []string, folder string) ([]string, error) {
	all := append(slices.Collect(maps.Keys(b.Members)), manifestMember)
	if len(names) == 0 {
		names = all
	}
	for _, w := range b.Weights { // A model's name stands for its weights.
		if i := slices.Index(names, w.Name); i >= 0 && w.Name != "" && !slices.Contains(all, w.Name) {
			names[i] = w.Member()
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("the bundle has no member %q; `mkbundle inspect --json` lists them", name)
		}
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
			return nil, fmt.Errorf("%s exists; remove it, or choose another folder with -o", filepath.Join(folder, name))
		}
	}
	return names, nil
}

func extractAll(ctx context.Context, b *bundler.Bundle, names []string, folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	// No name and no link leads out of a Root.
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for i, name := range names {
		if err := extractOne(ctx, b, name, root); err != nil {
			// They would be in the way of the next attempt.
			for _, written := range names[:i] {
				_ = root.Remove(written)
			}
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				err = failure.Err
			}
			return fmt.Errorf("cannot write %s: %w", filepath.Join(folder, name), err)
		}
	}
	return nil
}

func extractOne(ctx context.Context, b *bundler.Bundle, name string, root *os.Root) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { file.Close() })() // which fails the next write
	err = copyMember(file, b, name)
	if err = cmp.Or(ctx.Err(), err, file.Close()); err != nil {
		_ = root.Remove(name) // The first error is the one to tell.
	}
	return err
}

func copyMember(w io.Writer, b *bundler.Bundle, name string) error {
	for _, weights := range b.Weights {
		if weights.Member() == name {
			return mmap.Copy(w, weights.Data)
		}
	}
	member, err := b.Files.Open(name)
	if err != nil {
		return err
	}
	defer member.Close()
	_, err = io.Copy(w, member)
	return err
}
