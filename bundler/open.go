package bundler

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"mkbundle/internal/mmap"
	"mkbundle/internal/stamp"
	"mkbundle/internal/units"
)

// ErrNotBundle is returned for a file that never was a bundle. One that is
// truncated or damaged gives another error.
var ErrNotBundle = errors.New("not a bundle")

// Bundle is an open bundle. Its bytes are mapped read-only, and valid until
// Close. All of it is only what the file claims, until Verify has passed.
type Bundle struct {
	Format   int
	Runtimes []Runtime
	Weights  []Weights         // in the order of packing; at least one is a model
	Model    []byte            // the GGUF file of the first model
	Args     []string          // the runtime's default arguments
	Files    fs.FS             // the archive; reading a member to its end checks its CRC
	Members  map[string]Digest // the weights and all of Files but the manifest
	Signer   ed25519.PublicKey // nil if the bundle is not signed

	// Authenticode says that the file has been signed for Windows since it was packed. Verify
	// checks it as it was before, and leaves that signature to Windows.
	Authenticode bool

	// WeightsFile is the path of Model if that is not in the bundle's own file.
	WeightsFile string

	// data is the file without the certificates of Authenticode.
	data, certificates []byte

	spans    []span // of Weights in data
	manifest manifest
	archive  *zip.Reader
	mappings []*mmap.Mapping
}

// Open maps a bundle. It reads the directory, the manifest and the arguments,
// and none of the weights.
func Open(path string) (*Bundle, error) {
	mapping, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	b, err := parse(mapping.Data)
	if err != nil {
		mapping.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	b.mappings = append(b.mappings, mapping)
	for i, placed := range b.manifest.list() {
		if placed.File == "" {
			continue
		}
		if err := b.openBeside(&b.Weights[i], path, placed.File); err != nil {
			b.Close()
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	first := b.Weights[slices.IndexFunc(b.Weights, func(w Weights) bool { return w.Role == RoleModel })]
	b.Model, b.WeightsFile = first.Data, first.File
	return b, nil
}

// Close unmaps the bundle. Further calls do nothing.
func (b *Bundle) Close() (err error) {
	for _, mapping := range b.mappings {
		err = errors.Join(err, mapping.Close())
	}
	return err
}

func (b *Bundle) openBeside(w *Weights, path, name string) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	w.File = filepath.Join(filepath.Dir(path), name)
	mapping, err := mmap.Open(w.File)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("its weights are in %q, which must be in the same folder", name)
	} else if err != nil {
		return err
	}
	w.Data, b.mappings = mapping.Data, append(b.mappings, mapping)
	if int64(len(w.Data)) != b.Members[w.Member()].Size {
		return damaged(w.File, errWrongSize)
	}
	return nil
}

func parse(data []byte) (*Bundle, error) {
	data, certificates := cutCertificates(data)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil || member(archive, manifestName) == nil || member(archive, argsName) == nil {
		return nil, missingDirectory(data)
	}
	for _, file := range archive.File {
		// Or archive/zip gives an empty member the size 4 GiB, and fs.ReadFile allocates that.
		if file.UncompressedSize64 == 0 {
			file.UncompressedSize = 0
		}
	}
	b := &Bundle{Files: archive, archive: archive, data: data, certificates: certificates, Authenticode: certificates != nil}
	// A later format may give the other fields other types.
	if err := readIndex(archive, manifestName, &b.manifest); b.manifest.Format > stamp.Format {
		return nil, fmt.Errorf("the bundle has format version %d, and this program reads up to version %d; use a newer mkbundle", b.manifest.Format, stamp.Format)
	} else if err := cmp.Or(err, b.applyManifest()); err != nil {
		return nil, damaged(manifestName, err)
	}
	if err := readIndex(archive, argsName, &b.Args); err != nil {
		return nil, damaged(argsName, err)
	}
	if err := b.locateWeights(); err != nil {
		return nil, err
	}
	s, _ := parseSeal(archive.Comment) // Only Verify needs a whole one.
	b.Signer = s.key
	return b, nil
}

// applyManifest fills the fields that come from the manifest, if it makes sense.
func (b *Bundle) applyManifest() error {
	m := b.manifest
	if m.Format < 1 {
		return errors.New("it has no format version")
	}
	for name, digest := range m.Members {
		if !validName(name) || digest.Size < 0 {
			return fmt.Errorf("%.80q cannot be a member", name)
		}
	}
	var labels []Label
	for _, w := range m.list() {
		if name := w.File; name != "" && (!validName(name) || strings.Contains(name, "/") || !strings.HasSuffix(name, ".gguf")) {
			return fmt.Errorf("%.80q cannot be the file of the weights", name)
		}
		labels = append(labels, w.Label)
	}
	if m.Format > 1 {
		if err := checkLabels(labels); err != nil {
			return err
		}
	}
	for _, r := range m.Runtimes {
		code, ok := section(b.data, r.Offset, r.Size)
		if !ok {
			return fmt.Errorf("the runtime for %.40q lies outside the file", r.Target)
		}
		b.Runtimes = append(b.Runtimes, Runtime{r.Target, r.Version, code})
	}
	b.Format, b.Members = m.Format, maps.Clone(m.Members)
	return nil
}

var errWrongSize = errors.New("its size is wrong")

// locateWeights fills Weights, short of the data of those beside the bundle.
func (b *Bundle) locateWeights() (err error) {
	var end int64
	for _, placed := range b.manifest.list() {
		w, s := Weights{Label: placed.Label}, span{}
		if placed.File == "" {
			if s, err = b.locate(w.Member(), end); err != nil {
				return damaged(w.Member(), err)
			}
			w.Data, end = b.data[s.start:s.end:s.end], s.end
		}
		b.Weights, b.spans = append(b.Weights, w), append(b.spans, s)
	}
	return nil
}

// locate finds a weight file, which must not start before an offset.
func (b *Bundle) locate(name string, earliest int64) (span, error) {
	file, size := member(b.archive, name), b.Members[name].Size
	if file == nil {
		return span{}, fs.ErrNotExist
	}
	start, err := file.DataOffset()
	if err != nil {
		return span{}, err
	}
	if file.Method != zip.Store || start%modelAlignment != 0 || start < earliest {
		return span{}, errors.New("it was compressed or moved by another tool")
	}
	if _, ok := section(b.data, start, size); !ok || file.UncompressedSize64 != uint64(size) {
		return span{}, errWrongSize
	}
	return span{start, start + size}, nil
}

func section(data []byte, start, size int64) ([]byte, bool) {
	if start < 0 || size < 0 || size > int64(len(data))-start {
		return nil, false
	}
	return data[start : start+size : start+size], true
}

func damaged(part string, cause error) error {
	return fmt.Errorf("the bundle is damaged: %s: %w; copy or download it again", part, cause)
}

func member(archive *zip.Reader, name string) *zip.File {
	for _, file := range archive.File {
		if file.Name == name {
			return file
		}
	}
	return nil
}

func readIndex(archive *zip.Reader, name string, value any) error {
	file := member(archive, name)
	if file.UncompressedSize64 > maxIndexBytes {
		return fmt.Errorf("it is over the limit of %s", units.Bytes(maxIndexBytes))
	}
	reader, err := file.Open()
	if err != nil {
		return err
	}
	defer reader.Close()
	data, err := io.ReadAll(reader) // The reader fails past the declared size.
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}
