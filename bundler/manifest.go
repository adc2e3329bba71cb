// Package bundler creates, opens and verifies bundles: an executable followed by
// a ZIP archive that holds a model. docs/format.md describes the format.
package bundler

import (
	"crypto/sha256"
	"encoding/hex"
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

// Manifest describes a bundle.
type Manifest struct {
	Format  int               `json:"format"`
	Version string            `json:"version"` // of the runtime
	Target  string            `json:"target"`  // of the runtime, such as "linux/amd64"
	Runtime Digest            `json:"runtime"` // the executable, as it is in the bundle
	Members map[string]Digest `json:"members"` // all but the manifest, uncompressed
}

// Digest identifies the content of one part of a bundle.
type Digest struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

func digestOf(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest{Size: int64(len(data)), SHA256: hex.EncodeToString(sum[:])}
}
