package bundler

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"hash"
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
	executable    pieces
	slots         []*slot
	end           int64 // of the last weights in the file; the small members follow
	weightsBeside bool
	files         map[string][]byte
	manifest      manifest
	key           ed25519.PrivateKey
	frame         hash.Hash // of what has been written, for the seal
}

// A slot is a weight file and its place. The other fields are known once it is written.
type slot struct {
	Source
	span
	digest Digest
	crc    uint32
	file   string // its name, if it goes beside the bundle
}

func (s *slot) fill(ctx context.Context, w io.Writer) error {
	sums := newDigestWriter(ctx, w)
	err := sums.copyFrom(s.Content, s.Size)
	s.digest, s.crc = sums.digest(), sums.crc
	return err
}

func newLayout(c Contents) (*layout, error) {
	if c.Key != nil && len(c.Key) != ed25519.PrivateKeySize {
		return nil, errors.New("the key is not an Ed25519 private key")
	}
	sources, format, err := c.sources()
	if err != nil {
		return nil, err
	}
	files, err := c.smallMembers()
	if err := cmp.Or(err, c.checkRuntimes(format)); err != nil {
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
	l := &layout{executable: pieces(executable).withBlankSigningFields(), files: files, key: c.Key, manifest: manifest{Format: format, Members: map[string]Digest{}}}
	l.placeWeights(sources, slices.ContainsFunc(c.Runtimes, func(r Runtime) bool { return r.Target == launcher.Windows }))
	for i, r := range c.Runtimes {
		l.addRuntime(r, offsets[i])
	}
	for name, data := range files {
		l.manifest.Members[name] = digestOf(data)
	}
	_, err = l.encodeManifest() // One that is too long must not wait for the weights.
	return l, err
}

func (l *layout) placeWeights(sources []Source, forWindows bool) {
	l.end = l.executable.size()
	for _, source := range sources {
		used := l.end + int64(len(entry{name: source.Member()}.localHeader()))
		start := (used + modelAlignment - 1) / modelAlignment * modelAlignment
		l.end = start + source.Size
		l.slots = append(l.slots, &slot{Source: source, span: span{start, l.end}})
	}
	if forWindows && l.end+tailBound(l.files, len(sources)) >= windowsLimit {
		l.end, l.weightsBeside = l.slots[0].start, true
		for _, s := range l.slots {
			s.span = span{}
		}
	}
}

// addRuntime lists a runtime, and stamps it if it starts in place.
func (l *layout) addRuntime(r Runtime, offset int64) {
	if offset == 0 {
		mark, _ := stamp.Read(r.Executable)
		l.executable = l.executable.with(mark.EndAt, record(l.end))
	}
	code := l.executable.slice(offset, offset+int64(len(r.Executable)))
	l.manifest.Runtimes = append(l.manifest.Runtimes, placedRuntime{r.Target, r.Version, offset, digestOf(code...)})
}

func (l *layout) encodeManifest() ([]byte, error) {
	var list []placedWeights
	for _, s := range l.slots {
		list = append(list, placedWeights{s.Label, s.file})
		l.manifest.Members[s.Member()] = s.digest
	}
	l.manifest.setList(list)
	return encodeIndex("the manifest", l.manifest)
}

// tailBound is more than what follows the weights can take.
func tailBound(files map[string][]byte, weights int) int64 {
	const perMember = 4096 // two headers, each with the longest name
	bound := int64(maxIndexBytes + (weights+1)*perMember)
	for _, data := range files {
		bound += int64(len(data) + len(data)/100 + perMember)
	}
	return bound
}

// writeStart writes the runtimes, and begins the seal's sum.
func (l *layout) writeStart(file io.WriterAt) error {
	var spans []span
	for _, s := range l.slots {
		spans = append(spans, s.span)
	}
	l.frame = newFrameHash(spans)
	return l.writeFrame(file, 0, l.executable)
}

// writeFrame writes the next of the bytes that are not weights.
func (l *layout) writeFrame(file io.WriterAt, offset int64, data pieces) error {
	return data.writeTo(io.MultiWriter(io.NewOffsetWriter(file, offset), l.frame))
}

// writeRest writes what lies between and after the weights, whose slots are filled.
func (l *layout) writeRest(file io.WriterAt) error {
	var entries []entry
	at := l.executable.size()
	for _, s := range l.slots {
		if l.weightsBeside {
			break
		}
		e := entry{name: s.Member(), method: zip.Store, crc: s.crc, storedSize: s.Size, size: s.Size}
		header := e.localHeader()
		e.offset = s.start - int64(len(header))
		if err := l.writeFrame(file, at, pieces{make([]byte, e.offset-at), header}); err != nil {
			return err
		}
		entries, at = append(entries, e), s.end
	}
	tail, err := l.tail(entries)
	if err != nil {
		return err
	}
	if err := l.writeFrame(file, at, pieces{make([]byte, l.end-at), tail}); err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(newSeal(l.frame.Sum(nil), l.key).String()), l.end+int64(len(tail)))
	return err
}

// tail returns what lies between the weights and the seal.
func (l *layout) tail(entries []entry) (out []byte, err error) {
	names := append(slices.Sorted(maps.Keys(l.files)), manifestName)
	if l.files[manifestName], err = l.encodeManifest(); err != nil {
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
	sealBytes := len(newSeal(l.frame.Sum(nil), l.key).String())
	return append(out, directory(entries, l.end+int64(len(out)), uint16(sealBytes))...), nil
}
