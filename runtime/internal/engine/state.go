package engine

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv"
)

// Saved state is stateMagic, a stateHeader, the three lists of a kv.Snapshot,
// the runner's bytes for each piece, and a CRC-32C of all that. Numbers are little-endian.
const (
	stateMagic   = "mkbundle prompt cache\n"
	stateVersion = 1
)

type stateHeader struct {
	Version                      uint32
	Key                          StateKey
	Tokens, Windows, Checkpoints uint32
}

// A StateKey is a digest of all that the state's bytes depend on, besides its tokens and images.
type StateKey [32]byte

// The reasons for LoadState to refuse its input.
var (
	ErrNotState     = errors.New("it is not a prompt cache")
	errStaleState   = errors.New("it was made with another model, version or settings")
	errDamagedState = errors.New("it is damaged")
)

// SaveState writes what is still cached of the request that ended last, for a
// later LoadState under the same key. Other requests wait for it.
func (e *Engine) SaveState(w io.Writer, key StateKey) error {
	return e.queue.between(func(s *scheduler) error {
		snapshot, refs := s.pool.Export(s.latest)
		header := stateHeader{stateVersion, key, uint32(len(snapshot.Tokens)), uint32(len(snapshot.Windows)), uint32(len(snapshot.Checkpoints))}
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		buffer := bufio.NewWriterSize(io.MultiWriter(w, sum), 1<<20)
		for _, part := range []any{[]byte(stateMagic), header, snapshot.Tokens, snapshot.Windows, snapshot.Checkpoints} {
			if err := binary.Write(buffer, binary.LittleEndian, part); err != nil {
				return err
			}
		}
		for _, ref := range refs {
			if err := s.runner.Save(ref, buffer); err != nil {
				return err
			}
		}
		if err := buffer.Flush(); err != nil {
			return err
		}
		return binary.Write(w, binary.LittleEndian, sum.Sum32())
	})
}

// LoadState replaces the cache with what SaveState wrote, and returns how many
// tokens that is. No request may be running. After an error the cache is empty.
func (e *Engine) LoadState(r io.Reader, key StateKey) (tokens int, err error) {
	err = e.queue.between(func(s *scheduler) error {
		if len(s.running) > 0 {
			return errors.New("requests are running")
		}
		s.pool = kv.NewPool(s.limits)
		if tokens, err = s.load(bufio.NewReaderSize(r, 1<<20), key); err != nil {
			s.pool = kv.NewPool(s.limits)
		}
		return err
	})
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errDamagedState
	}
	return tokens, err
}

func (s *scheduler) load(input io.Reader, key StateKey) (tokens int, err error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	r := io.TeeReader(input, sum)
	snapshot, err := readSnapshot(r, key, s.limits)
	if err != nil {
		return 0, err
	}
	refs, err := s.pool.Import(snapshot)
	if err != nil {
		return 0, err
	}
	for _, ref := range refs {
		if err := s.runner.Load(ref, r); err != nil {
			return 0, err
		}
	}
	var stored uint32
	if err := binary.Read(input, binary.LittleEndian, &stored); err != nil {
		return 0, err
	}
	if stored != sum.Sum32() {
		return 0, errDamagedState
	}
	return len(snapshot.Tokens), nil
}

func readSnapshot(r io.Reader, key StateKey, l backend.Limits) (s kv.Snapshot, err error) {
	magic := make([]byte, len(stateMagic))
	n, err := io.ReadFull(r, magic)
	if !strings.HasPrefix(stateMagic, string(magic[:n])) {
		return s, ErrNotState
	}
	var h stateHeader
	if err == nil {
		err = binary.Read(r, binary.LittleEndian, &h)
	}
	switch room := l.Pages * backend.PageTokens; {
	case err != nil:
		return s, err
	case h.Version != stateVersion || h.Key != key:
		return s, errStaleState
	case int64(h.Tokens) > int64(room):
		return s, fmt.Errorf("it has %d tokens, and the context holds %d", h.Tokens, room)
	case max(h.Windows, h.Checkpoints) > h.Tokens:
		return s, errDamagedState
	}
	s = kv.Snapshot{Tokens: make([]int32, h.Tokens), Windows: make([]int32, h.Windows), Checkpoints: make([]int32, h.Checkpoints)}
	for _, list := range [][]int32{s.Tokens, s.Windows, s.Checkpoints} {
		if err := binary.Read(r, binary.LittleEndian, list); err != nil {
			return s, err
		}
	}
	return s, nil
}
