package convert

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"mkbundle/internal/safetensors"
)

const (
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
)

// HasWeights reports whether the folder holds safetensors to convert.
func HasWeights(folder Folder) bool {
	files := reader{Folder: folder}
	return files.has(weightsFile) || files.has(indexFile)
}

// shard is one file of weights.
type shard struct {
	folder  Folder
	name    string               // in its folder
	label   string               // in messages
	tensors []safetensors.Tensor // until a mapper takes them
	// Only a digest of the header is kept, since those of large mixtures of experts add up to many megabytes.
	headerBytes int
	headerSum   [sha256.Size]byte

	path    string      // once fetched
	data    io.ReaderAt // while writing
	inOrder bool        // data takes one read at a time, and is slow to go back
}

func newShard(folder Folder, name string, header []byte) *shard {
	return &shard{folder: folder, name: name, label: folder.String() + "/" + name, headerBytes: len(header), headerSum: sha256.Sum256(header)}
}

func readShards(files *reader) ([]*shard, error) {
	names, err := shardNames(files)
	if err != nil {
		return nil, err
	}
	shards := make([]*shard, len(names))
	for i, name := range names {
		if shards[i], err = readShard(files, name); err != nil {
			return nil, err
		}
	}
	return shards, nil
}

func shardNames(files *reader) ([]string, error) {
	if files.has(weightsFile) {
		return []string{weightsFile}, nil
	}
	if !files.has(indexFile) {
		return nil, fmt.Errorf("%s has no %s or %s; PyTorch .bin files must be saved as safetensors first", files, weightsFile, indexFile)
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := files.json(indexFile, &index); err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Shards)))
	for _, name := range names {
		if !isInside(name) {
			return nil, files.errorf(indexFile, "%.80q is not a file inside the model's folder", name)
		}
		if !files.has(name) {
			return nil, files.errorf(indexFile, "the shard %.80q is missing; the download is incomplete", name)
		}
	}
	return names, nil
}

func readShard(files *reader, name string) (*shard, error) {
	const usualHeaderBytes = 128 << 10 // Mostly saves a second request.
	size, _ := files.Size(name)
	head, err := files.Head(files.ctx, name, usualHeaderBytes)
	if err != nil {
		return nil, err
	}
	length, err := safetensors.HeaderSize(head, size)
	if err != nil {
		return nil, files.errorf(name, "%w", err)
	}
	if length > len(head) {
		if head, err = files.Head(files.ctx, name, length); err != nil {
			return nil, err
		}
	}
	tensors, err := safetensors.Parse(head, size)
	if err != nil {
		return nil, files.errorf(name, "%w", err)
	}
	s := newShard(files.Folder, name, head[:length])
	s.tensors = tensors
	return s, nil
}

func (s *shard) fetch(ctx context.Context) (err error) {
	if s.path == "" {
		s.path, err = s.folder.Fetch(ctx, s.name)
	}
	return err
}

// open also makes sure that the plan is this file's: it was made from bytes
// whose hash could not be checked yet.
func (s *shard) open() (*os.File, error) {
	file, err := os.Open(s.path)
	if err != nil {
		return nil, err
	}
	header := make([]byte, s.headerBytes)
	if _, err := file.ReadAt(header, 0); err != nil || sha256.Sum256(header) != s.headerSum {
		file.Close()
		return nil, fmt.Errorf("%s changed while it was being read; try again", s.label)
	}
	return file, nil
}
