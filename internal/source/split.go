package source

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
)

const (
	splitIndexKey   = "split.no"
	splitCountKey   = "split.count"
	splitTensorsKey = "split.tensors.count"
)

// split is a GGUF model in several files, which it joins. The first holds the metadata.
type split struct {
	name  string
	parts []*file
	log   io.Writer

	layout *gguf.Layout
	places []place // of each tensor
}

// place is where a tensor's data is.
type place struct {
	part           *file
	offset, length int64
}

func partName(stem string, index, count int) string {
	return fmt.Sprintf("%s-%05d-of-%05d.gguf", stem, index+1, count)
}

// cutSplit reads a name that partName makes. The count is zero for any other.
func cutSplit(name string) (stem string, count int) {
	stem = name[:max(len(name)-len(partName("", 0, 1)), 0)]
	var number int
	if _, err := fmt.Sscanf(name[len(stem):], "-%5d-of-%5d.gguf", &number, &count); err != nil ||
		number < 1 || number > count || name != partName(stem, number-1, count) {
		return name, 0
	}
	return stem, count
}

func newSplit(folder convert.Folder, stem string, count int, o Options) (Model, error) {
	s := &split{name: path.Base(stem), log: o.Log}
	for index := range count {
		name := partName(stem, index, count)
		if _, ok := folder.Size(name); !ok {
			return nil, fmt.Errorf("%s/%s is missing; the model needs all %d parts", folder, name, count)
		}
		s.parts = append(s.parts, &file{folder: folder, name: name, label: folder.String() + "/" + name})
	}
	return s, nil
}

func (s *split) Name() string { return s.name }

func (s *split) Head(ctx context.Context) ([]byte, int64, error) {
	if s.layout == nil {
		joined, err := s.join(ctx)
		if err != nil {
			return nil, 0, err
		}
		if s.layout, err = gguf.NewLayout(joined.Metadata, joined.Tensors); err != nil {
			return nil, 0, fmt.Errorf("%s: %w", s.parts[0].label, err)
		}
		s.layout.Header = mmap.Spill(s.layout.Header)
	}
	return s.layout.Header, s.layout.Size, nil
}

// join reads the parts' headers, and checks that they belong together.
func (s *split) join(ctx context.Context) (*gguf.File, error) {
	const (
		bareHeaderBytes = 64 << 10 // Later parts list only their tensors.
		remedy          = "the files are misnamed or of different models"
	)
	joined, seen := &gguf.File{}, map[string]bool{}
	for index, part := range s.parts {
		limit := bareHeaderBytes
		if index == 0 {
			limit = usualHeaderBytes
		}
		_, parsed, err := part.parse(ctx, limit)
		if err != nil {
			return nil, err
		}
		if index == 0 {
			joined.Metadata = parsed.Metadata
		}
		number, _ := parsed.Metadata.Int(splitIndexKey)
		count, _ := parsed.Metadata.Int(splitCountKey)
		if number != index || count != len(s.parts) {
			return nil, fmt.Errorf("%s is not part %d of %d by its header; %s", part.label, index+1, len(s.parts), remedy)
		}
		for i, tensor := range parsed.Tensors {
			if seen[tensor.Name] {
				return nil, fmt.Errorf("%s: tensor %.80q is in two parts; %s", part.label, tensor.Name, remedy)
			}
			tensor.Name, tensor.Data = strings.Clone(tensor.Name), nil // The layout outlives the head.
			seen[tensor.Name], joined.Tensors = true, append(joined.Tensors, tensor)
			s.places = append(s.places, place{part, parsed.Offset(i), int64(tensor.Bytes())})
		}
	}
	if want, ok := joined.Metadata.Int(splitTensorsKey); ok && want != len(joined.Tensors) {
		return nil, fmt.Errorf("%s: the parts hold %d tensors of %d; %s", s.parts[0].label, len(joined.Tensors), want, remedy)
	}
	for key := range joined.Metadata {
		if strings.HasPrefix(key, "split.") {
			delete(joined.Metadata, key)
		}
	}
	return joined, nil
}

func (s *split) Fetch(ctx context.Context) (paths []string, err error) {
	for _, part := range s.parts {
		if _, err := part.Fetch(ctx); err != nil {
			return nil, err
		}
		paths = append(paths, part.path)
	}
	return paths, nil
}

// Write has one part open at a time.
func (s *split) Write(w io.Writer) error {
	defer mmap.Evict(s.layout.Header)
	var input *os.File
	defer func() { input.Close() }()
	buffer := make([]byte, 1<<20)
	return s.layout.Write(w, func(w io.Writer, index int) (err error) {
		at := s.places[index]
		if index == 0 || at.part != s.places[index-1].part {
			input.Close()
			if input, err = at.part.open(); err != nil {
				return err
			}
		}
		copied, err := io.CopyBuffer(w, io.NewSectionReader(input, at.offset, at.length), buffer)
		if err == nil && copied < at.length {
			return fmt.Errorf("%s changed while it was being read; try again", at.part.label)
		}
		return err
	})
}

// Path joins the parts in the cache.
func (s *split) Path(ctx context.Context) (string, error) {
	return saveInCache(ctx, s, identify(s.parts[0].label), "Joining", s.log)
}
