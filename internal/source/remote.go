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

// openRemote opens OWNER/REPO or OWNER/REPO/FILE.
func openRemote(ctx context.Context, reference string, o Options) (Model, error) {
	client, err := hub.FromEnvironment()
	if err != nil {
		return nil, err
	}
	client.Notes = o.Log
	client.Meter = func(name string, done, total int64) io.WriteCloser {
		return progress.Start(o.Log, "Downloading "+path.Base(name), done, total)
	}
	parts := strings.SplitN(strings.TrimSuffix(reference, "/"), "/", 3)
	repository, err := client.Open(ctx, strings.Join(parts[:min(len(parts), 2)], "/"))
	if err != nil {
		return nil, err
	}
	files := slices.DeleteFunc(repository.Names(), func(name string) bool { return !isGGUF(name) })
	var name string
	if len(parts) == 3 {
		name = parts[2]
		if _, ok := repository.Size(name); !ok {
			return nil, fmt.Errorf("%s has no file %s%s", repository, name, choices(files))
		}
	}
	switch {
	case name == "" && convert.HasWeights(repository), isSafetensors(name) && path.Dir(name) == ".":
		return newConversion(ctx, repository, parts[1], repository.String(), o)
	case name == "" && len(files) == 0:
		return nil, fmt.Errorf("%s has neither model.safetensors nor a GGUF file", repository)
	case name == "" && len(files) > 1:
		return nil, fmt.Errorf("%s has several GGUF files, so write %[1]s/FILE%s", repository, choices(files))
	case name == "":
		name = files[0]
	}
	return newFile(repository, name, repository.String()+"/"+name, o)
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
