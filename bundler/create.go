package bundler

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/flate"

	"mkbundle/internal/atomicfile"
	"mkbundle/internal/units"
)

// Contents is what goes into a bundle.
type Contents struct {
	Runtime []byte // the mkbundle executable
	Version string // of Runtime
	Target  string // of Runtime, as GOOS/GOARCH

	Model     io.WriterTo // a GGUF file; it is streamed and not inspected
	ModelSize int64       // exactly what Model writes

	Args  []string          // the runtime's default arguments
	Files map[string][]byte // further members, by slash-separated path
}

// Create writes a bundle to path. Equal contents give equal bytes. If it fails
// or ctx ends, nothing is left behind and a file already at path is unchanged.
func Create(ctx context.Context, path string, c Contents) error {
	files, err := c.smallMembers()
	if err != nil {
		return err
	}
	model := entry{name: modelName, method: zip.Store, storedSize: c.ModelSize, size: c.ModelSize}
	headerBytes := int64(len(model.localHeader()))
	start := (int64(len(c.Runtime)) + headerBytes + modelAlignment - 1) / modelAlignment * modelAlignment
	end := start + c.ModelSize
	model.offset = start - headerBytes
	executable, err := stamped(c.Runtime, end)
	if err != nil {
		return err
	}
	manifest := Manifest{Format: formatVersion, Version: c.Version, Target: c.Target, Runtime: digestOf(executable), Members: map[string]Digest{}}

	return atomicfile.Write(ctx, path, 0o777, end, func(file *os.File) error {
		if _, err := file.Write(executable); err != nil {
			return err
		}
		weights := &digestWriter{ctx: ctx, w: io.NewOffsetWriter(file, start), sha: sha256.New()}
		if err := weights.copyFrom(c.Model, c.ModelSize); err != nil {
			return err
		}
		model.crc, manifest.Members[modelName] = weights.crc, weights.digest()
		if _, err := file.WriteAt(model.localHeader(), model.offset); err != nil {
			return err
		}
		rest, err := tail(model, end, files, manifest)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(rest, end)
		return err
	})
}

// smallMembers checks Files and adds the arguments to them.
func (c Contents) smallMembers() (map[string][]byte, error) {
	files := map[string][]byte{}
	for name, data := range c.Files {
		reserved := name == modelName || name == argsName || name == manifestName
		if reserved || name == "." || !fs.ValidPath(name) || strings.ContainsAny(name, "\\:\x00") || len(name) > 1024 {
			return nil, fmt.Errorf("%q cannot be the name of a file in a bundle", name)
		}
		files[name] = data
	}
	for _, argument := range c.Args {
		if !utf8.ValidString(argument) {
			return nil, fmt.Errorf("the default argument %.40q is not valid UTF-8", argument)
		}
	}
	var err error
	files[argsName], err = encodeIndex("the default arguments", append([]string{}, c.Args...))
	return files, err
}

// encodeIndex refuses to write what Open would refuse to read.
func encodeIndex(what string, value any) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	if len(data) >= maxIndexBytes {
		return nil, fmt.Errorf("%s would take %s, over the limit of %s", what, units.Bytes(len(data)), units.Bytes(maxIndexBytes))
	}
	return append(data, '\n'), err
}

// tail returns all that follows the weights, which end at the given offset.
func tail(model entry, offset int64, files map[string][]byte, manifest Manifest) ([]byte, error) {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		manifest.Members[name] = digestOf(files[name])
	}
	var err error
	if files[manifestName], err = encodeIndex("the manifest", manifest); err != nil {
		return nil, err
	}
	var out []byte
	entries := []entry{model}
	for _, name := range append(names, manifestName) {
		packed, err := deflate(files[name])
		if err != nil {
			return nil, err
		}
		e := entry{
			name: name, method: zip.Deflate, crc: crc32.ChecksumIEEE(files[name]),
			offset: offset + int64(len(out)), storedSize: int64(len(packed)), size: int64(len(files[name])),
		}
		entries, out = append(entries, e), append(append(out, e.localHeader()...), packed...)
	}
	return append(out, directory(entries, offset+int64(len(out)))...), nil
}

func deflate(data []byte) ([]byte, error) {
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, flate.DefaultCompression)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	err = cmp.Or(err, w.Close())
	return packed.Bytes(), err
}

// chunkBytes is how much is hashed between looks at the context.
const chunkBytes = 1 << 20

// digestWriter sums what passes through it, and stops when its context ends.
type digestWriter struct {
	ctx  context.Context
	w    io.Writer
	sha  hash.Hash
	crc  uint32
	size int64
}

func (d *digestWriter) copyFrom(source io.WriterTo, size int64) error {
	buffered := bufio.NewWriterSize(d, chunkBytes)
	if _, err := source.WriteTo(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if d.size != size {
		return fmt.Errorf("the model has %d bytes where %d were expected; did it change while it was read?", d.size, size)
	}
	return nil
}

func (d *digestWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err := d.ctx.Err(); err != nil {
			return written, err
		}
		// SHA-256 takes as long as all the rest, so it gets a core of its own.
		var hashing sync.WaitGroup
		hashing.Go(func() { d.sha.Write(chunk) })
		d.crc = crc32.Update(d.crc, crc32.IEEETable, chunk)
		n, err := d.w.Write(chunk)
		hashing.Wait()
		written, d.size = written+n, d.size+int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (d *digestWriter) digest() Digest {
	return Digest{Size: d.size, SHA256: hex.EncodeToString(d.sha.Sum(nil))}
}
