package source

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/hub"
	"mkbundle/internal/progress"
)

func (o Options) openRepository(ctx context.Context, name string) (*hub.Repository, error) {
	client, err := hub.FromEnvironment()
	if err != nil {
		return nil, err
	}
	client.Notes = o.Log
	client.Meter = func(name string, done, total int64) io.WriteCloser {
		return progress.Start(o.Log, "Downloading "+path.Base(name), done, total)
	}
	return client.Open(ctx, name)
}

// openRemote opens OWNER/REPO, OWNER/REPO:TAG or OWNER/REPO/FILE.
func openRemote(ctx context.Context, reference string, o Options) (Model, error) {
	parts := strings.SplitN(strings.TrimSuffix(reference, "/"), "/", 3)
	var tag string
	if len(parts) == 2 {
		parts[1], tag, _ = strings.Cut(parts[1], ":")
	}
	repository, err := o.openRepository(ctx, strings.Join(parts[:min(len(parts), 2)], "/"))
	if err != nil {
		return nil, err
	}
	models := slices.DeleteFunc(repository.Names(), func(name string) bool { return !isModel(name) })
	var name string
	if len(parts) == 3 {
		name = parts[2]
		if _, ok := repository.Size(name); !ok {
			return nil, fmt.Errorf("%s has no file %s%s", repository, name, choices(models))
		}
	}
	if name == "" && tag == "" && (convert.HasWeights(repository) || convert.IsPEFT(repository)) || isSafetensors(name) && path.Dir(name) == "." {
		return newConversion(ctx, repository, parts[1], repository.String(), o)
	}
	if name == "" {
		if name, err = pick(repository, models, tag); err != nil {
			return nil, err
		}
	}
	model, err := newFile(ctx, repository, name, repository.String()+"/"+name, o)
	if err != nil {
		return nil, err
	}
	return withProjectorFile(model, repository, pickProjector(repository.Names(), name)), nil
}

// isModel leaves out later parts, importance matrices, vision projectors and draft models.
func isModel(name string) bool {
	if stem, parts := cutSplit(name); parts > 1 && name != partName(stem, 0, parts) {
		return false
	}
	others := []string{"imatrix", "mmproj", "mtp-", "dflash-", "eagle3-", "dspark-"}
	return isGGUF(name) && !slices.ContainsFunc(others, func(word string) bool { return strings.Contains(path.Base(name), word) })
}

// pick chooses as llama.cpp's -hf does, but never just the first of several:
// that is mostly the largest.
func pick(repository convert.Folder, models []string, tag string) (string, error) {
	tags := []string{tag}
	if tag == "" {
		tags = []string{"Q4_K_M", "Q8_0"}
	}
	for _, tag := range tags {
		if i := slices.IndexFunc(models, func(name string) bool { return hasTag(name, tag) }); i >= 0 {
			return models[i], nil
		}
	}
	switch {
	case len(models) == 0 && convert.HasWeights(repository):
		return "", fmt.Errorf("%s has no GGUF file to pick by a tag; leave the tag out and convert its safetensors with --quant", repository)
	case len(models) == 0:
		return "", fmt.Errorf("%s has neither model.safetensors nor a GGUF file of a model", repository)
	case tag != "":
		return "", fmt.Errorf("%s has no GGUF file tagged %.40q%s", repository, tag, choices(models))
	case len(models) > 1:
		return "", fmt.Errorf("%s has several GGUF files, so write %[1]s:TAG or %[1]s/FILE%s", repository, choices(models))
	}
	return models[0], nil
}

// hasTag looks for a whole word, so that F16 is not found in BF16.
func hasTag(name, tag string) bool {
	name, tag = "/"+strings.ToUpper(name), strings.ToUpper(tag)
	for _, before := range []string{"/", "-", "."} {
		if strings.Contains(name, before+tag+".") || strings.Contains(name, before+tag+"-") {
			return true
		}
	}
	return false
}

func choices(files []string) string {
	const most = 12
	switch {
	case len(files) == 0:
		return ""
	case len(files) > most:
		return fmt.Sprintf("; it has %s and %d more", strings.Join(files[:most], ", "), len(files)-most)
	}
	return "; it has " + strings.Join(files, ", ")
}
