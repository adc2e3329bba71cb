package source

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/hub"
)

// isRemote leaves an address without its scheme to a local path of that name, if there is one.
func isRemote(argument string) bool {
	_, err := os.Stat(argument)
	return hub.IsReference(argument) && (err != nil || strings.HasPrefix(argument, "hf:"))
}

func (o Options) openRepository(ctx context.Context, argument string) (*hub.Repository, hub.Reference, error) {
	reference, err := hub.ParseReference(argument)
	if err != nil {
		return nil, reference, err
	}
	client, err := hub.FromEnvironment()
	if err != nil {
		return nil, reference, err
	}
	client.Notes, client.TrustUnchanged = o.Log, o.Quick
	repository, err := client.Open(ctx, reference)
	return repository, reference, err
}

func openRemote(ctx context.Context, argument string, o Options) (Model, error) {
	repository, reference, err := o.openRepository(ctx, argument)
	if err != nil {
		return nil, err
	}
	name := reference.Path
	_, isFile := repository.Size(name)
	isWhole := name == "" && reference.Tag == "" && (convert.HasWeights(repository) || convert.IsPEFT(repository))
	if isWhole || isFile && isSafetensors(name) && path.Dir(name) == "." {
		return newConversion(ctx, repository, path.Base(reference.Repository), repository.String(), o)
	}
	var member string
	if at := strings.LastIndexByte(name, '@'); !isFile && at > 0 && isLlamafile(name[:at]) {
		name, member = name[:at], name[at+1:]
		_, isFile = repository.Size(name)
	}
	if !isFile {
		models := modelsIn(repository, name)
		if name != "" && len(models) == 0 {
			return nil, fmt.Errorf("%s has no file %s%s", repository, name, choices(modelsIn(repository, "")))
		}
		if name, err = pick(repository, models, reference.Tag); err != nil {
			return nil, err
		}
	}
	label := repository.String() + "/" + name
	if isLlamafile(name) {
		return &Llamafile{Model: &file{folder: repository, name: name, label: label}, Member: member}, nil
	}
	model, err := newFile(ctx, repository, name, label, o)
	if err != nil {
		return nil, err
	}
	return &fromFolder{model, repository, projectorFile(repository, pickProjector(repository.Names(), name))}, nil
}

// A Llamafile is what Open returns for one on the hub. It is no GGUF file: the caller
// gets it with Path and takes out Member, or if that is empty its only model.
type Llamafile struct {
	Model
	Member string
}

func isLlamafile(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), ".exe"), ".llamafile")
}

// modelsIn lists the GGUF models under a folder, or if it has none its llamafiles.
func modelsIn(repository *hub.Repository, folder string) []string {
	where := func(wanted func(string) bool) []string {
		return slices.DeleteFunc(repository.Names(), func(name string) bool {
			return !wanted(name) || folder != "" && !strings.HasPrefix(name, folder+"/")
		})
	}
	if models := where(isModel); len(models) > 0 {
		return models
	}
	return where(isLlamafile)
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
		return "", fmt.Errorf("%s has neither model.safetensors, nor a GGUF file of a model, nor a llamafile", repository)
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
