// Package bundler creates, opens and verifies bundles: an executable followed by
// a ZIP archive that holds a model. docs/format.md describes the format.
package bundler

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"strings"
)

const (
	formatVersion = 1

	modelName    = "model.gguf"
	argsName     = "args.json"
	manifestName = "manifest.json"

	// modelAlignment is the largest page size and mapping granularity in use.
	modelAlignment = 64 << 10
	// maxIndexBytes limits the two members that Open reads into memory.
	maxIndexBytes = 1 << 20
)

// A Runtime is the mkbundle executable for one system.
type Runtime struct {
	Target     string // GOOS/GOARCH, such as "linux/amd64"
	Version    string
	Executable []byte
}

// A Digest identifies the content of one part of a bundle.
type Digest struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

type manifest struct {
	Format      int               `json:"format"`
	Runtimes    []placedRuntime   `json:"runtimes"`
	WeightsFile string            `json:"weights_file,omitempty"`
	Members     map[string]Digest `json:"members"`
}

type placedRuntime struct {
	Target  string `json:"target"`
	Version string `json:"version"`
	Offset  int64  `json:"offset"`
	Digest
}

func digestOf(pieces ...[]byte) (d Digest) {
	hash := sha256.New()
	for _, piece := range pieces {
		hash.Write(piece)
		d.Size += int64(len(piece))
	}
	d.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return d
}

// validName reports whether a member's name stays inside a folder on every system.
func validName(name string) bool {
	return name != "." && fs.ValidPath(name) && !strings.ContainsAny(name, "\\:\x00") && len(name) <= 1024
}
