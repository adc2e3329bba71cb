package bundler

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/compress/flate"

	"mkbundle/internal/launcher"
	"mkbundle/internal/stamp"
)

// windowsLimit is the size from which Windows refuses an executable. Tests lower it.
var windowsLimit int64 = 4 << 30

// A layout is all of a bundle that is known before the weights are read.
type layout struct {
	executable    [][]byte // in pieces
	gapBytes      int64    // from there to the weights
	start, end    int64    // of the weights; equal if they go beside the bundle
	weightsBeside bool
	files         map[string][]byte
	manifest      manifest
	key           ed25519.PrivateKey
}

func newLayout(c Contents) (*layout, error) {
	if c.Key != nil && len(c.Key) != ed25519.PrivateKeySize {
		return nil, errors.New("the key is not an Ed25519 private key")
	}
	files, err := c.smallMembers()
	if err := cmp.Or(err, c.checkRuntimes()); err != nil {
		return nil, err
	}
	var programs []launcher.Program
	for _, r := range c.Runtimes {
		programs = append(programs, launcher.Program{Target: r.Target, Code: r.Executable})
	}
	executable, offsets, err := launcher.Join(programs)
	if err != nil {
		return nil, err
	}
	l := &layout{executable: [][]byte{executable}, files: files, key: c.Key}
	used := int64(len(executable) + len(entry{name: modelName}.localHeader()))
	l.start = (used + modelAlignment - 1) / modelAlignment * modelAlignment
	l.gapBytes, l.end = l.start-int64(len(executable)), l.start+c.ModelSize
	forWindows := slices.ContainsFunc(c.Runtimes, func(r Runtime) bool { return r.Target == launcher.Windows })
	if forWindows && l.end+tailBound(files) >= windowsLimit {
		l.end, l.weightsBeside = l.start, true
	}

	l.manifest = manifest{Format: formatVersion, Members: map[string]Digest{}}
	for i, r := range c.Runtimes {
		code := executable[offsets[i]:][:len(r.Executable)]
		pieces := [][]byte{code}
		if offsets[i] == 0 {
			pieces, l.executable = stamp.With(code, uint64(l.end)), stamp.With(executable, uint64(l.end))
		}
		l.manifest.Runtimes = append(l.manifest.Runtimes, placedRuntime{r.Target, r.Version, int64(offsets[i]), digestOf(pieces...)})
	}
	for name, data := range files {
		l.manifest.Members[name] = digestOf(data)
	}
	return l, nil
}

// tailBound is more than what follows the weights can take.
func tailBound(files map[string][]byte) int64 {
	const perMember = 4096 // two headers, each with the longest name
	bound := int64(maxIndexBytes + 2*perMember)
	for _, data := range files {
		bound += int64(len(data) + len(data)/100 + perMember)
	}
	return bound
}

// writeAround writes all but the weights, which have the given sums.
func (l *layout) writeAround(file io.WriterAt, weights Digest, crc uint32) error {
	l.manifest.Members[modelName] = weights
	gap := make([]byte, l.gapBytes)
	var entries []entry
	if !l.weightsBeside {
		model := entry{name: modelName, method: zip.Store, crc: crc, storedSize: weights.Size, size: weights.Size}
		header := model.localHeader()
		model.offset = l.start - int64(len(header))
		copy(gap[len(gap)-len(header):], header)
		entries = append(entries, model)
	}
	tail, err := l.tail(entries)
	if err != nil {
		return err
	}
	head := append(l.executable, gap)
	sum := frameSum(l.start, l.end, append(head, tail)...)
	if l.weightsBeside {
		sum = frameSum(0, 0, append(head, tail)...)
	}
	tail = append(tail, newSeal(sum, l.key).String()...)
	w := io.NewOffsetWriter(file, 0)
	for _, piece := range head {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	_, err = file.WriteAt(tail, l.end)
	return err
}

// tail returns what lies between the weights and the seal.
func (l *layout) tail(entries []entry) (out []byte, err error) {
	names := append(slices.Sorted(maps.Keys(l.files)), manifestName)
	if l.files[manifestName], err = encodeIndex("the manifest", l.manifest); err != nil {
		return nil, err
	}
	compressor, err := flate.NewWriter(nil, flate.DefaultCompression)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		var packed bytes.Buffer
		compressor.Reset(&packed)
		data := l.files[name]
		_, err := compressor.Write(data)
		if err := cmp.Or(err, compressor.Close()); err != nil {
			return nil, err
		}
		e := entry{
			name: name, method: zip.Deflate, crc: crc32.ChecksumIEEE(data),
			offset: l.end + int64(len(out)), storedSize: int64(packed.Len()), size: int64(len(data)),
		}
		entries, out = append(entries, e), append(append(out, e.localHeader()...), packed.Bytes()...)
	}
	sealBytes := len(newSeal(frameSum(0, 0), l.key).String())
	return append(out, directory(entries, l.end+int64(len(out)), uint16(sealBytes))...), nil
}
