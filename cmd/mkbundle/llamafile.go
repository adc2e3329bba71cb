package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"slices"
	"strings"

	"mkbundle/internal/argfile"
	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

// A llamafile is a program followed by a ZIP archive, in which the models are
// stored and .args holds the default arguments. Any such archive will do.
type llamafile struct {
	// label is the path, or what the user called a download.
	path, label string
	data        []byte
	archive     *zip.Reader
}

// openLlamafile returns nil if the file is no archive with a GGUF file in it.
func openLlamafile(file, label, member string) (*packedModel, error) {
	mapping, err := mmap.Open(file)
	if err != nil {
		return nil, err
	}
	l := &llamafile{path: file, label: label, data: mapping.Data}
	if l.archive, err = zip.NewReader(bytes.NewReader(l.data), int64(len(l.data))); err != nil || !slices.ContainsFunc(l.archive.File, isGGUF) {
		return nil, mapping.Close()
	}
	chosen, err := l.choose(member)
	var m *packedModel
	if err == nil {
		m, err = l.model(chosen)
	}
	if err != nil {
		mapping.Close()
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	m.release, m.projector = mapping.Close, l.projector(chosen)
	m.lineup = func(withArguments bool) (*lineup, error) {
		s, err := l.settings(withArguments)
		return single(m, label, stem(cmp.Or(member, m.Name())), s), err
	}
	return m, nil
}

// openDownloaded opens a llamafile in the cache, where its name is a hash.
func openDownloaded(path, label string, remote *source.Llamafile) (source.Model, error) {
	m, err := openLlamafile(path, label, remote.Member)
	if m == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s is a llamafile with no model in it", label))
	}
	m.name, m.member = remote.Name(), remote.Member
	return m, nil
}

func isGGUF(member *zip.File) bool { return strings.EqualFold(path.Ext(member.Name), ".gguf") }

// choose returns the named member, or else the language model.
func (l *llamafile) choose(name string) (*zip.File, error) {
	var models []*zip.File
	var names []string
	for _, member := range l.archive.File {
		switch {
		case member.Name == name:
			return member, nil
		case isGGUF(member) && !l.isProjector(member):
			models, names = append(models, member), append(names, member.Name)
		}
	}
	arguments, _ := l.arguments() // They only break a tie.
	own, _ := argfile.Cut(arguments, "-m", "--model")
	index := slices.Index(names, strings.TrimPrefix(own, "/zip/"))
	switch {
	case len(models) == 0:
		return nil, errors.New("it holds a vision projector and no language model")
	case name != "" || len(models) > 1 && index < 0:
		return nil, fmt.Errorf("its models are %s; choose one as in %s@%s", strings.Join(names, ", "), l.label, names[0])
	}
	return models[max(index, 0)], nil
}

// projector returns the vision projector that .args names, or else the first, or nil.
func (l *llamafile) projector(model *zip.File) (found *packedModel) {
	arguments, _ := l.arguments() // They only break a tie.
	own, _ := argfile.Cut(arguments, "-mm", "--mmproj")
	for _, member := range l.archive.File {
		if member != model && isGGUF(member) && l.isProjector(member) && (found == nil || member.Name == strings.TrimPrefix(own, "/zip/")) {
			found, _ = l.model(member) // One that is compressed is left out.
		}
	}
	return found
}

func (l *llamafile) isProjector(member *zip.File) bool {
	m, err := l.model(member)
	if err != nil {
		return strings.Contains(member.Name, "mmproj")
	}
	file, err := gguf.Parse(m.data)
	if err != nil {
		return strings.Contains(member.Name, "mmproj")
	}
	architecture, _ := file.Metadata.String("general.architecture")
	return architecture == "clip"
}

func (l *llamafile) model(member *zip.File) (*packedModel, error) {
	start, err := member.DataOffset()
	switch {
	case member.Method != zip.Store:
		return nil, fmt.Errorf("%s is compressed; take it out with unzip first", member.Name)
	case err != nil || start < 0 || start > int64(len(l.data)) || member.UncompressedSize64 > uint64(int64(len(l.data))-start):
		return nil, fmt.Errorf("%s lies outside the file; download it again", member.Name)
	}
	const tensorAlignment = 32
	data := l.data[start:][:member.UncompressedSize64]
	return &packedModel{
		path: l.path, data: data, aligned: start%tensorAlignment == 0,
		verify: func(ctx context.Context) error { return checkCRC(ctx, member, data) },
	}, nil
}

func checkCRC(ctx context.Context, member *zip.File, data []byte) error {
	sum := crc32.NewIEEE()
	for chunk := range slices.Chunk(data, 64<<20) {
		if err := errors.Join(ctx.Err(), mmap.Copy(sum, chunk)); err != nil {
			return err
		}
	}
	if sum.Sum32() != member.CRC32 {
		return fmt.Errorf("%s fails its checksum; download the file again", member.Name)
	}
	return nil
}

func (l *llamafile) arguments() ([]string, error) {
	data, err := readAtMost(l.archive.Open, ".args", 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return argfile.Parse(data)
}

// settings returns the arguments, the members that they name, and any licence.
func (l *llamafile) settings(withArguments bool) (s settings, err error) {
	if withArguments {
		if s.arguments, err = l.usableArguments(); err != nil {
			return s, fmt.Errorf("%s: its .args cannot be carried over: %w; give your own after --, or a bare -- for none", l.label, err)
		}
	}
	s.files = map[string][]byte{}
	room := int64(maxFileBytes)
	for _, member := range l.archive.File {
		name := member.Name
		for i, argument := range s.arguments {
			// Version 0.9 names members bare.
			if i > 0 && argument == name && slices.Contains(memberFlags, strings.ReplaceAll(s.arguments[i-1], "_", "-")) {
				s.arguments[i] = "/zip/" + name
			}
		}
		isLicense := strings.HasPrefix(name, "LICENSE") && !strings.Contains(name, "/")
		if isLicense || slices.Contains(s.arguments, "/zip/"+name) && !isKernelMember(name) {
			if s.files[name], err = readAtMost(l.archive.Open, name, room); err != nil {
				return s, fmt.Errorf("%s: %w", l.label, err)
			}
			room -= int64(len(s.files[name]))
		}
	}
	return s, nil
}

func (l *llamafile) usableArguments() ([]string, error) {
	arguments, err := l.arguments()
	if err != nil {
		return nil, err
	}
	_, arguments = argfile.Cut(arguments, "-m", "--model", "-mm", "--mmproj")
	// The user's arguments come last in any case.
	if n := len(arguments); n > 0 && arguments[n-1] == argfile.Rest {
		arguments = arguments[:n-1]
	}
	_, err = runtime.CheckDefaults(arguments)
	return arguments, err
}
