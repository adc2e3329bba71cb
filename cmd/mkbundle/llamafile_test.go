package main

import (
	"archive/zip"
	"bytes"
	"hash/crc32"
	"maps"
	"slices"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
)

// newLlamafile lays members out as zipalign does: stored and aligned.
func newLlamafile(members map[string]string) []byte {
	const alignment, headerBytes = 4096, 30
	out := bytes.NewBufferString("MZqFpD='\n'\n")
	archive := zip.NewWriter(out)
	archive.SetOffset(int64(out.Len()))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		data := []byte(members[name])
		_ = archive.Flush()
		padding := -(out.Len() + headerBytes + len(name)) & (alignment - 1)
		header := &zip.FileHeader{
			Name: name, Extra: make([]byte, padding), CRC32: crc32.ChecksumIEEE(data),
			CompressedSize64: uint64(len(data)), UncompressedSize64: uint64(len(data)),
		}
		member, _ := archive.CreateRaw(header)
		header.Extra = nil // Only the local header is padded.
		_, _ = member.Write(data)
	}
	archive.Close()
	return out.Bytes()
}

func TestLlamafileAsModel(t *testing.T) {
	w := newWorkspace(t)
	model := string(w.read("model.gguf"))
	projector := tinyModel
	projector.Metadata = gguf.Metadata{"general.architecture": "clip"}
	w.write("llava.llamafile", newLlamafile(map[string]string{
		"eyes.gguf": string(testmodel.Bytes(projector)), "llava.gguf": model,
		".args":      "-m\r\nllava.gguf\r\n--mmproj\r\neyes.gguf\r\n-ngl\r\n9999\r\n-f\r\nprompt.txt\r\n...\r\n",
		"prompt.txt": "hello", "LICENSE.txt": "As is.", "ggml-cuda.so": "code",
	}))
	wantAll(t, w.do("create llava.llamafile -o model.bin"), "vision projector of llava.llamafile is left out", "-ngl 9999 -f /zip/prompt.txt\n")
	if i := w.inspect(); i.Members["LICENSE.txt"].Size != 6 || i.Members["ggml-cuda.so"].Size != 0 {
		t.Errorf("it carries %v", i.Members)
	}
	w.write("sha256-0123abcd", []byte(model)) // as Ollama stores it
	w.write("two", newLlamafile(map[string]string{"a.gguf": "GGUF", "b.gguf": model, ".args": "--no-such-flag"}))
	want := w.succeeds(w.packer, words("run model.gguf "+completion)...)
	if got := w.succeeds(w.path("model.bin"), words("-n 8 --temp 0 --ignore-eos")...); got != want {
		t.Errorf("the bundle says %q, want %q", got, want)
	}
	for _, argument := range []string{"llava.llamafile", "model.bin", "sha256-0123abcd", "two@b.gguf"} {
		w.do("create " + argument + " -o out.gguf")
		if string(w.read("out.gguf")) != model {
			t.Errorf("%s gave another model", argument)
		}
		if got := w.succeeds(w.packer, words("run "+argument+" "+completion)...); got != want {
			t.Errorf("run %s says %q, want %q", argument, got, want)
		}
		if got := w.succeeds(w.path("model.bin"), words("-m "+argument+" "+completion)...); got != want {
			t.Errorf("-m %s says %q, want %q", argument, got, want)
		}
	}

	w.refuses("create two -o out", "its models are a.gguf, b.gguf; choose one as in two@a.gguf")
	w.refuses("create two@b.gguf -o out", "a bare -- for none")
	w.do("create two@b.gguf -o out --")
	damaged := newLlamafile(map[string]string{"a.gguf": model})
	damaged[len(model)] ^= 1
	w.write("damaged", damaged)
	w.refuses("create damaged -o out2", "fails its checksum")
	w.write("short", damaged[:len(model)])
	w.refuses("create short -o out2", "incomplete")
}

func FuzzLlamafile(f *testing.F) {
	var small bytes.Buffer
	archive := zip.NewWriter(&small)
	for _, name := range []string{"a.gguf", ".args", "LICENSE"} {
		member, _ := archive.CreateHeader(&zip.FileHeader{Name: name})
		_, _ = member.Write([]byte("-f LICENSE"))
	}
	archive.Close()
	f.Add(small.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		l := &llamafile{path: "fuzz", data: data}
		var err error
		if l.archive, err = zip.NewReader(bytes.NewReader(data), int64(len(data))); err != nil {
			return
		}
		chosen, err := l.choose("")
		if err != nil {
			return
		}
		if m, err := l.model(chosen); err == nil && uint64(len(m.data)) != chosen.UncompressedSize64 {
			t.Errorf("the model has %d bytes", len(m.data))
		}
		if s, err := l.settings(true); err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(s.files)), isKernelMember) {
			t.Error("code was carried over")
		}
	})
}
