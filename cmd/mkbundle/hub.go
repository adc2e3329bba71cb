package main

import (
	"context"
	"slices"
	"strings"

	"mkbundle/internal/argfile"
	"mkbundle/internal/hub"
	"mkbundle/internal/source"
)

// cutHubFlags takes llama.cpp's -hf REPO and -hff FILE out of the arguments before "--",
// and returns the MODEL that they stand for, or "".
func cutHubFlags(arguments []string) (model string, rest []string, err error) {
	end := slices.Index(append(slices.Clip(arguments), "--"), "--")
	repository, rest := argfile.Cut(arguments[:end], "-hf", "-hfr", "--hf-repo")
	file, rest := argfile.Cut(rest, "-hff", "--hf-file")
	if len(rest) == end {
		return "", arguments, nil
	}
	if !hub.IsReference(repository) {
		repository = "hf:" + repository
	}
	reference, err := hub.ParseReference(repository)
	if err != nil {
		return "", nil, usagef("-hf needs a repository, as in -hf OWNER/REPO:Q4_K_M")
	}
	if file != "" {
		reference.Path = file
	}
	return reference.String(), slices.Concat(rest, arguments[end:]), nil
}

// withHubModel puts the MODEL of -hf where a command expects it.
func withHubModel(arguments []string) ([]string, error) {
	model, rest, err := cutHubFlags(arguments)
	if model == "" {
		return rest, err
	}
	if len(rest) == 0 || strings.HasPrefix(rest[0], "-") { // as llama.cpp's programs are called
		rest = slices.Insert(rest, 0, "run")
	}
	at := slices.Index(append(slices.Clip(rest), "--"), "--")
	if rest[0] == "run" {
		own := runFlags(new(source.Options))
		for at = 1; at < len(rest); at++ {
			name, _, hasValue := strings.Cut(strings.TrimPrefix(rest[at], "--"), "=")
			if own.Lookup(name) == nil {
				break
			}
			if !hasValue {
				at++
			}
		}
	}
	return slices.Insert(rest, min(at, len(rest)), model), nil
}

// openSource opens any MODEL. If that is in a bundle or a llamafile, which may
// have to be downloaded first, the result is a *packedModel that no option has changed.
func openSource(ctx context.Context, argument string, o source.Options) (source.Model, error) {
	packed, err := openPacked(argument)
	if err != nil {
		return nil, err
	} else if packed != nil {
		return packed, nil
	}
	model, err := source.Open(ctx, argument, o)
	remote, isLlamafile := model.(*source.Llamafile)
	if !isLlamafile {
		return model, err
	}
	path, err := remote.Path(ctx)
	if err != nil {
		return nil, err
	}
	return openDownloaded(path, strings.TrimSuffix(argument, "@"+remote.Member), remote)
}
