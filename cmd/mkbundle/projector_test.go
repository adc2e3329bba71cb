package main

import (
	"bytes"
	"image"
	"image/png"
	"strings"
	"testing"

	"mkbundle/bundler"
	"mkbundle/internal/hub/hubtest"
)

// seeingWorkspace has a picture, and a model with its projector as a bundle and as two GGUF files.
func seeingWorkspace(t *testing.T) (w *workspace, folder string) {
	w, folder = newWorkspace(t), newFolder(t, "seeing-llava").Write(t)
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 9, 7))); err != nil {
		t.Fatal(err)
	}
	w.write("black.png", file.Bytes())
	wantAll(t, w.do("create -o sees.bin", folder), "holds tiny, tiny-mmproj", "sees.bin chat")
	b, err := bundler.Open(w.path("sees.bin"))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	w.write("text.gguf", b.Weights[0].Data)
	w.write("mmproj.gguf", b.Weights[1].Data)
	return w, folder
}

const look = "--image black.png -p Hi --chat-template chatml -n 8 --temp 0 --ignore-eos"

func TestProjectorComesFromEverySource(t *testing.T) {
	w, folder := seeingWorkspace(t)
	want := w.succeeds(w.path("sees.bin"), words(look)...)
	if blind := w.succeeds(w.path("sees.bin"), words("chat "+strings.TrimPrefix(look, "--image black.png"))...); blind == want {
		t.Errorf("the picture makes no difference to %q", want)
	}
	model, projector := w.read("text.gguf"), w.read("mmproj.gguf")
	w.write("llava.llamafile", newLlamafile(map[string]string{"a.gguf": string(projector), "b.gguf": string(model)}))
	w.serve(hubtest.Handler(map[string][]byte{"tiny-Q8_0.gguf": model, "mmproj-tiny-Q8_0.gguf": projector, "mmproj-tiny-f16.gguf": nil}))
	for _, source := range []string{"text.gguf --mmproj mmproj.gguf", "llava.llamafile", "hf:owner/tiny", "sees.bin", folder} {
		w.do("create -o again.bin " + source)
		if got := w.succeeds(w.path("again.bin"), words(look)...); got != want {
			t.Errorf("a bundle of %s says %q, want %q", source, got, want)
		}
		if got := w.succeeds(w.packer, words("run "+source+" "+look)...); got != want {
			t.Errorf("%s says %q, want %q", source, got, want)
		}
	}
}

func TestProjectorIsLeftOutOrRefused(t *testing.T) {
	w, folder := seeingWorkspace(t)
	w.fails(exitFailure, "reads only text", w.path("sees.bin"), words("--no-mmproj "+look)...)
	w.do("create --no-mmproj -o blind.bin", folder)
	w.fails(exitFailure, "reads only text", w.path("blind.bin"), words(look)...)
	w.do("update blind.bin --mmproj mmproj.gguf")
	w.succeeds(w.path("blind.bin"), words(look)...)
	wantAll(t, w.do("create -o alone.gguf", folder), "the language model alone")

	other := newFolder(t, "qwen3").Write(t) // which is wider
	w.fails(exitFailure, "mmproj.gguf cannot be the projector of", w.packer, "create", other, "--mmproj", "mmproj.gguf", "-o", "out.bin")
	w.fails(exitFailure, "mmproj.gguf does not belong to this model", w.packer, "run", other, "chat", "--mmproj", "mmproj.gguf", "-p", "Hi")
	w.fails(exitUsage, "which model", w.packer, words("create a=text.gguf b=model.gguf --mmproj mmproj.gguf -o out.bin")...)
}
