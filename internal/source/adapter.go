package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"mkbundle/internal/convert"
)

// openAdapters reads the headers of the adapters that the options name.
func (o Options) openAdapters(ctx context.Context) (adapters []*convert.Adapter, err error) {
	for _, argument := range o.Adapters {
		folder, name, err := o.findAdapter(ctx, argument)
		if err != nil {
			return nil, err
		}
		adapter, err := openAdapter(ctx, folder, name)
		if err != nil {
			return nil, err
		}
		adapters = append(adapters, adapter)
	}
	return adapters, nil
}

// findAdapter returns a folder, and the name of a file in it unless the argument names none.
func (o Options) findAdapter(ctx context.Context, argument string) (_ convert.Folder, name string, err error) {
	if !isRemote(argument) {
		info, err := stat(argument)
		if err != nil || info.IsDir() {
			return convert.Directory(argument), "", err
		}
		return convert.Directory(filepath.Dir(argument)), filepath.Base(argument), nil
	}
	repository, reference, err := o.openRepository(ctx, argument)
	if err != nil {
		return nil, "", err
	}
	files := slices.DeleteFunc(repository.Names(), func(name string) bool { return !isGGUF(name) })
	if reference.Path != "" {
		if _, ok := repository.Size(reference.Path); !ok {
			return nil, "", fmt.Errorf("%s has no file %s%s", repository, reference.Path, choices(files))
		}
		return repository, reference.Path, nil
	}
	if !convert.IsPEFT(repository) && len(files) > 0 {
		return nil, "", fmt.Errorf("%s has no PEFT adapter, so write %[1]s/FILE%s", repository, choices(files))
	}
	return repository, "", nil
}

func openAdapter(ctx context.Context, folder convert.Folder, name string) (*convert.Adapter, error) {
	if name == "" || name == "adapter_model.safetensors" || name == "adapter_config.json" {
		return convert.NewPEFTAdapter(ctx, folder)
	}
	const usualBytes = 256 << 10 // An adapter has no vocabulary.
	f := &file{folder: folder, name: name, label: folder.String() + "/" + name}
	_, parsed, err := f.parse(ctx, usualBytes)
	if err != nil {
		return nil, err
	}
	return convert.NewGGUFAdapter(folder, name, f.header, parsed)
}

// identify names a path or a reference in the same way from any working directory.
func identify(argument string) string {
	if _, err := os.Stat(argument); err != nil {
		return argument
	}
	if absolute, err := filepath.Abs(argument); err == nil {
		return absolute
	}
	return argument
}
