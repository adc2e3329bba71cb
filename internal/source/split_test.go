package source

import (
	"bytes"
	"io"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/hub/hubtest"
	"mkbundle/internal/quant"
)

// encode makes a file with a small tensor for each letter.
func encode(t *testing.T, metadata gguf.Metadata, letters string) []byte {
	t.Helper()
	file := gguf.File{Metadata: metadata}
	for _, letter := range []byte(letters) {
		file.Tensors = append(file.Tensors, gguf.Tensor{Name: string(letter), Type: quant.F32, Shape: []int{3}, Data: bytes.Repeat([]byte{letter}, 12)})
	}
	data, err := file.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

var wholeMetadata = gguf.Metadata{"general.name": "tiny", "general.alignment": uint32(64)}

// splitFiles has the keys and types that llama-gguf-split writes.
func splitFiles(t *testing.T, stem string, total int32, parts ...string) converttest.Folder {
	files := converttest.Folder{}
	for i, letters := range parts {
		metadata := gguf.Metadata{splitIndexKey: uint16(i), splitCountKey: uint16(len(parts)), splitTensorsKey: total}
		if i == 0 {
			maps.Copy(metadata, wholeMetadata)
		}
		files[partName(stem, i, len(parts))] = encode(t, metadata, letters)
	}
	return files
}

// load returns the file that `run` would map.
func load(t *testing.T, argument string) ([]byte, error) {
	t.Setenv("MKBUNDLE_CACHE", t.TempDir())
	model, err := Open(t.Context(), argument, Options{Log: io.Discard})
	if err != nil {
		return nil, err
	}
	if _, _, err := model.Head(t.Context()); err != nil {
		return nil, err
	}
	path, err := model.Path(t.Context())
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func serve(t *testing.T, files map[string][]byte) {
	server := httptest.NewServer(hubtest.Handler(files))
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("HF_HOME", t.TempDir())
}

func TestSplitModelIsJoined(t *testing.T) {
	files := splitFiles(t, "Q4_K_M/tiny-Q4_K_M", 5, "", "abc", "de")
	folder := files.Write(t)
	serve(t, files)
	for _, argument := range []string{
		filepath.Join(folder, "Q4_K_M/tiny-Q4_K_M-00001-of-00003.gguf"),
		filepath.Join(folder, "Q4_K_M/tiny-Q4_K_M-00003-of-00003.gguf"),
		"hf:owner/tiny", "hf:owner/tiny:q4_k_m", "hf:owner/tiny/Q4_K_M/tiny-Q4_K_M-00002-of-00003.gguf",
	} {
		got, err := load(t, argument)
		if err != nil || !bytes.Equal(got, encode(t, wholeMetadata, "abcde")) || IsFile(argument) {
			t.Errorf("%s is not the whole model: %v", argument, err)
		}
	}
}

func TestPartsThatDoNotBelongTogether(t *testing.T) {
	const first, second = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
	good := splitFiles(t, "m", 3, "ab", "c")
	for want, files := range map[string]converttest.Folder{
		second + " is missing":       {first: good[first]},
		"is not part 2 of 2":         {first: good[first], second: good[first]},
		"the download is incomplete": {first: good[first], second: good[second][:len(good[second])-24]},
		`"a" is in two parts`:        splitFiles(t, "m", 3, "ab", "a"),
		"hold 3 tensors of 4":        splitFiles(t, "m", 4, "ab", "c"),
	} {
		if _, err := load(t, filepath.Join(files.Write(t), first)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	renamed := filepath.Join(converttest.Folder{"m.gguf": good[first]}.Write(t), "m.gguf")
	if _, err := load(t, renamed); err == nil || !strings.Contains(err.Error(), "is one of 2 parts") {
		t.Error(err)
	}
}
