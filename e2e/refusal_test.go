package e2e

import (
	"bytes"
	"encoding/binary"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
)

func wantEmpty(t *testing.T, folder string) {
	t.Helper()
	if files, err := os.ReadDir(folder); len(files) != 0 || err != nil {
		t.Errorf("left behind: %v, %v", files, err)
	}
}

func TestBadModels(t *testing.T) {
	t.Parallel()
	good := testmodel.Bytes(tiny)
	patched := func(at int, value any) []byte {
		data := bytes.Clone(good)
		if _, err := binary.Encode(data[at:], binary.LittleEndian, value); err != nil {
			t.Fatal(err)
		}
		return data
	}
	withKey := func(key, value string) []byte {
		model := tiny
		model.Metadata = gguf.Metadata{key: value}
		return testmodel.Bytes(model)
	}
	// A tensor's entry is its name, its rank, two lengths, its type and its offset.
	const tensor = "blk.0.ffn_up.weight"
	typeField := bytes.Index(good, []byte(tensor)) + len(tensor) + 4 + 2*8
	const withdrawnType = uint32(31)

	for name, c := range map[string]struct {
		data []byte
		says string
	}{
		"empty":               {nil, "empty"},
		"cut in the header":   {good[:200], "incomplete"},
		"cut in the weights":  {good[:len(good)-100], "incomplete"},
		"HTML error page":     {[]byte("<!DOCTYPE html>\n<html><body>403 Forbidden</body></html>\n"), "HTML"},
		"Git LFS pointer":     {[]byte("version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 1234\n"), "LFS"},
		"huge tensor count":   {patched(8, uint64(1<<60)), "tensors"},
		"huge key count":      {patched(16, uint64(1<<60)), "model.gguf"},
		"huge string":         {patched(24, uint64(1<<60)), "model.gguf"},
		"offset past the end": {patched(typeField+4, uint64(1<<40)), tensor},
		"tensor type":         {patched(typeField, withdrawnType), "Q4_0_4_4"},
		"architecture":        {withKey("general.architecture", "mamba"), "mamba"},
		"pre-tokenizer":       {withKey("tokenizer.ggml.pre", "novel"), "novel"},
	} {
		t.Run(name, func(t *testing.T) {
			model, folder := harness.File(t, "model.gguf", c.data), t.TempDir()
			harness.Run(t, harness.Mkbundle(t), "create", model, "-o", filepath.Join(folder, "out.bin")).Refused(t, 1, "model.gguf", c.says)
			wantEmpty(t, folder)
			harness.Run(t, harness.Mkbundle(t), "run", model, "-p", "Once").Refused(t, 1, "model.gguf", c.says)
		})
	}
}

func TestOutputIsTheInput(t *testing.T) {
	t.Parallel()
	model := harness.Model(t, tiny)
	harness.Command{Path: harness.Mkbundle(t), Args: []string{"create", model, "-o", "./model.gguf"}, Dir: filepath.Dir(model)}.
		Run(t).Refused(t, 1, "model.gguf")
	if data, _ := os.ReadFile(model); !bytes.Equal(data, testmodel.Bytes(tiny)) {
		t.Error("the model was changed")
	}
}

func TestBadDefaultArguments(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	got := harness.Run(t, harness.Mkbundle(t), "create", harness.Model(t, tiny), "-o", filepath.Join(folder, "out.bin"), "--", "--prot", "80")
	if got.Code == 0 || !strings.Contains(got.Stderr, "--prot") {
		t.Errorf("got %+v", got)
	}
	wantEmpty(t, folder)
}

func TestTruncatedBundle(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny)
	info, err := os.Stat(bundle)
	if err != nil {
		t.Fatal(err)
	}
	weights := int64(len(testmodel.Bytes(tiny)))
	for _, size := range []int64{info.Size() - 1, info.Size() - 2000, info.Size() - weights} {
		if err := os.Truncate(bundle, size); err != nil {
			t.Fatal(err)
		}
		harness.Run(t, bundle, "-p", "Once").Refused(t, 1, "model.bin", "truncated")
	}
}

func TestBadRuns(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	long := strings.Repeat("Q7", 100)

	harness.Run(t, bundle, "--server", "--port", port).Refused(t, 1, port, "in use")
	harness.Run(t, bundle, "-c", "64", "-p", long).Refused(t, 1, "200", "64", "-c")
	harness.Run(t, bundle, "-c", "64", "-p", strings.Repeat(long, 100)).Refused(t, 1, "far longer", "64", "-c")
	chat(t, bundle, long, "-c", "64").Refused(t, 1, "64", "-c")
	harness.Run(t, bundle, "-p", "").Refused(t, 1, "empty")
	harness.Run(t, bundle, "-f", "missing.txt").Refused(t, 1, "missing.txt")
	harness.Run(t, bundle, "-f", bundle).Refused(t, 1, "not Unicode text")
	harness.Run(t, bundle, "-p", "Once", "--cpu-kernels", "mmx").Refused(t, 1, "mmx", "portable")
	harness.Run(t, bundle, "--temp", "warm").Refused(t, 2, "--temp", "warm")
	harness.Run(t, bundle, "--\x1b[2J\nflag").Refused(t, 2, `\x1b[2J\nflag`, "--help")
}
