package bundler

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"

	"mkbundle/internal/mmap"
	"mkbundle/internal/units"
)

// ErrNotBundle is returned for a file that never was a bundle. One that is
// truncated or damaged gives another error.
var ErrNotBundle = errors.New("not a bundle")

// Bundle is an open bundle. Model and Files are valid until Close.
type Bundle struct {
	Manifest Manifest
	Model    []byte   // the GGUF file, mapped read-only
	Args     []string // the runtime's default arguments
	Files    fs.FS    // every member; reading one to its end checks its CRC

	archive *zip.Reader
	mapping *mmap.Mapping
}

// Open maps a bundle. It reads the directory, the manifest and the arguments,
// and none of the weights: Verify checks those.
func Open(path string) (*Bundle, error) {
	mapping, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	bundle, err := parse(mapping.Data)
	if err != nil {
		mapping.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	bundle.mapping = mapping
	return bundle, nil
}

// Self opens the running program. It returns ErrNotBundle in the packer.
func Self() (*Bundle, error) {
	isStamped := binary.LittleEndian.Uint64(stamp[markerBytes:]) != 0
	if !isStamped && runtime.GOOS != "darwin" {
		return nil, ErrNotBundle
	}
	path, err := os.Executable()
	if err != nil { // Linux without /proc.
		if path, err = exec.LookPath(os.Args[0]); err != nil {
			return nil, fmt.Errorf("cannot find this program's file, which holds the model: %w", err)
		}
	}
	bundle, err := Open(path)
	if isStamped && errors.Is(err, ErrNotBundle) {
		return nil, fmt.Errorf("%s was replaced while it started; run it again", path)
	}
	return bundle, err
}

// Close unmaps the bundle.
func (b *Bundle) Close() error { return b.mapping.Close() }

func parse(data []byte) (*Bundle, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil || member(archive, manifestName) == nil || member(archive, modelName) == nil {
		return nil, missingDirectory(data)
	}
	b := &Bundle{Files: archive, archive: archive}
	if err := readIndex(archive, manifestName, &b.Manifest); err != nil {
		return nil, damaged(manifestName, err)
	}
	if b.Manifest.Format != formatVersion {
		return nil, fmt.Errorf("the bundle has format version %d, and this program reads version %d; use a newer mkbundle", b.Manifest.Format, formatVersion)
	}
	if err := readIndex(archive, argsName, &b.Args); err != nil {
		return nil, damaged(argsName, err)
	}
	if b.Model, err = locateModel(data, member(archive, modelName), b.Manifest.Members[modelName].Size); err != nil {
		return nil, damaged(modelName, err)
	}
	return b, nil
}

// missingDirectory tells a bundle that has lost its end from any other file.
func missingDirectory(data []byte) error {
	switch end := cmp.Or(stampedEnd(data), declaredEnd(data)); {
	case end == 0:
		return ErrNotBundle
	case uint64(len(data)) < end:
		return fmt.Errorf("the bundle is truncated: its last %s or more are missing; copy or download it again", units.Bytes(end-uint64(len(data))))
	}
	return errors.New("the bundle is truncated or damaged: its ZIP directory is unreadable; copy or download it again")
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
	if file == nil {
		return fs.ErrNotExist
	}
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

func locateModel(data []byte, file *zip.File, size int64) ([]byte, error) {
	start, err := file.DataOffset()
	switch {
	case err != nil:
		return nil, err
	case file.Method != zip.Store || start%modelAlignment != 0:
		return nil, errors.New("it was compressed or moved by another tool")
	case file.UncompressedSize64 != uint64(size) || size < 0 || start < 0 || size > int64(len(data))-start:
		return nil, errors.New("its size is wrong")
	}
	return data[start : start+size : start+size], nil
}
