package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"sync"

	"mkbundle/internal/atomicfile"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
)

// A promptCache is a file that carries the state of one conversation to the next run.
type promptCache struct {
	path     string
	key      engine.StateKey
	engine   *engine.Engine
	notef    func(format string, arguments ...any)
	writable bool
	loaded   bool
}

// openPromptCache loads the file of --prompt-cache, or returns nil without one.
// It only saves time, so nothing that is wrong with it is more than a note.
func (a *app) openPromptCache(s *session) *promptCache {
	o := a.options
	if o.PromptCache == "" || s.Engine.Embeds() {
		return nil
	}
	c := &promptCache{path: o.PromptCache, key: a.stateKey(s), engine: s.Engine, notef: a.notef, writable: !o.PromptCacheReadOnly}
	tokens, err := c.load()
	switch c.loaded = err == nil; {
	case c.loaded && a.options.Verbose:
		a.notef("%s: loaded %d tokens", c.path, tokens)
	case c.loaded || errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, engine.ErrNotState) || errors.Is(err, fs.ErrPermission):
		c.writable = false
		a.notef("note: ignoring %q, and leaving it as it is: %v", c.path, err)
	default:
		a.notef("note: ignoring the prompt cache %q: %v", c.path, err)
	}
	return c
}

func (c *promptCache) load() (tokens int, err error) {
	// Opening a named pipe would wait for a writer.
	if info, err := os.Stat(c.path); err == nil && !info.Mode().IsRegular() {
		return 0, engine.ErrNotState
	}
	file, err := os.Open(c.path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return c.engine.LoadState(file, c.key)
}

// save replaces the file, unless this run has computed too little to be worth the writing.
func (c *promptCache) save() {
	computed := c.engine.Stats().PromptTokens
	if !c.writable || computed == 0 || c.loaded && computed < backend.PageTokens {
		return
	}
	// It holds the prompt, so it is private. An interrupted run saves too.
	err := atomicfile.Write(context.Background(), c.path, 0o600, 0, func(file *os.File) error {
		return c.engine.SaveState(file, c.key)
	})
	if err != nil {
		c.notef("note: the prompt cache was not saved: %v", err)
	}
}

// stateKey covers the model, and all that decides how its state is computed and laid out.
func (a *app) stateKey(s *session) engine.StateKey {
	c, digest := &s.Config, sha256.New()
	fmt.Fprintln(digest, a.Version, len(s.entry.Weights), checksums(s.entry.Weights, s.devices.CPU.Workers()), c.Keys, c.Values, c.Context, s.devices.CPU.Kernels)
	if s.Projector != nil {
		fmt.Fprintln(digest, checksums(c.Projector, s.devices.CPU.Workers()), c.ImageMaxTokens)
	}
	if c.Draft != nil {
		fmt.Fprintln(digest, checksums(c.Draft, s.devices.CPU.Workers()))
	}
	for _, share := range s.Runner.Plan().Shares {
		for _, c := range share.Part.Caches() {
			fmt.Fprintln(digest, share.Info.Backend, c.Name)
		}
		for _, state := range share.Part.States() {
			fmt.Fprintln(digest, share.Info.Backend, state.Name)
		}
	}
	return engine.StateKey(digest.Sum(nil))
}

// checksums covers every byte, since a fine-tuned model has its parent's header.
// CRC-32C runs at the speed of memory, and SHA-256 would take seconds.
func checksums(data []byte, threads int) []uint32 {
	const chunk = 16 << 20
	table := crc32.MakeTable(crc32.Castagnoli)
	sums := make([]uint32, (len(data)+chunk-1)/chunk)
	var group sync.WaitGroup
	for first := range min(threads, len(sums)) {
		group.Go(func() {
			for i := first; i < len(sums); i += threads {
				sums[i] = crc32.Checksum(data[i*chunk:min((i+1)*chunk, len(data))], table)
			}
		})
	}
	group.Wait()
	return sums
}
