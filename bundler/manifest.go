// Package bundler creates, opens and verifies bundles: an executable followed by
// a ZIP archive that holds models. docs/development/format.md describes the format.
package bundler

import (
	"io/fs"
	"strings"
)

const (
	modelName    = "model.gguf"
	argsName     = "args.json"
	manifestName = "manifest.json"

	// modelAlignment is the largest page size and mapping granularity in use.
	modelAlignment = 64 << 10
	// maxIndexBytes limits the two members that Open reads into memory.
	maxIndexBytes = 1 << 20
	maxWeights    = 256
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
	WeightsFile string            `json:"weights_file,omitempty"` // format 1
	Weights     []placedWeights   `json:"weights,omitempty"`      // format 2
	Members     map[string]Digest `json:"members"`
}

type placedRuntime struct {
	Target  string `json:"target"`
	Version string `json:"version"`
	Offset  int64  `json:"offset"`
	Digest
}

type placedWeights struct {
	Label
	File string `json:"file,omitempty"` // in the bundle's folder
}

// list returns the weight files of either format.
func (m *manifest) list() []placedWeights {
	if m.Format == 1 {
		return []placedWeights{{Label{Role: RoleModel}, m.WeightsFile}}
	}
	return m.Weights
}

func (m *manifest) setList(list []placedWeights) {
	if m.Format == 1 {
		m.WeightsFile = list[0].File
	} else {
		m.Weights = list
	}
}

// A span is the place of a weight file in the bundle. It is zero for one beside it.
type span struct{ start, end int64 }

// validName reports whether a member's name stays inside a folder on every system.
func validName(name string) bool {
	return name != "." && fs.ValidPath(name) && !strings.ContainsAny(name, "\\:\x00") && len(name) <= 1024
}
