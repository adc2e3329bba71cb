package grammar

import (
	"crypto/sha256"
	"slices"
	"sync"
	"unsafe"
	"weak"
)

// The grammars of all models together stay within these, unless the latest alone is larger.
const (
	maxGrammars     = 64
	maxGrammarBytes = 48 << 20
	// A grammar reports what it has learned in steps of this size.
	reportBytes = 256 << 10
)

var (
	// compiling is held while a grammar is compiled, which can take a hundred MiB.
	// Whoever waits for it with an equal grammar then finds that in the cache.
	compiling sync.Mutex

	// recent lists the grammars of the whole process, the latest first. It is their
	// vocabularies that keep them alive, so they go when their model does.
	recent struct {
		sync.Mutex // also guards Vocabulary.compiled
		grammars   []weak.Pointer[Grammar]
	}
)

// Build returns the grammar of what describe returns, or a recent one of the same key.
func (v *Vocabulary) Build(key string, describe func() (*Expr, error)) (*Grammar, error) {
	sum := sha256.Sum256([]byte(key))
	if g := v.recall(sum); g != nil {
		return g, nil
	}
	compiling.Lock()
	defer compiling.Unlock()
	if g := v.recall(sum); g != nil {
		return g, nil
	}
	root, err := describe()
	if err != nil {
		return nil, err
	}
	p, err := assemble(root, v.Control)
	if err != nil {
		return nil, err
	}
	g := &Grammar{key: sum, vocabulary: v, tokenizer: v.tokenizer, index: v.index(), machine: newMachine(p)}
	if g.first = g.machine.start(); g.machine.exhausted() {
		return nil, errAmbiguous
	}
	g.machine.dropScratch()
	g.size = len(p.nodes)*int(unsafe.Sizeof(node{})) + len(p.rules)*int(unsafe.Sizeof(rule{})) + g.machine.bytes
	g.touch()
	return g, nil
}

func (v *Vocabulary) recall(key [sha256.Size]byte) *Grammar {
	recent.Lock()
	g := v.compiled[key]
	recent.Unlock()
	if g != nil {
		g.touch()
	}
	return g
}

// Size returns the bytes that g takes while anyone holds it. What it learns is the cache's to bound.
func (g *Grammar) Size() int { return g.size }

// touch makes g the latest grammar, and evicts those that no longer fit. One that
// is evicted while replies follow it forgets its states, and comes back as it learns them again.
func (g *Grammar) touch() {
	var evicted []*Grammar
	self, count, bytes := weak.Make(g), 1, g.size+int(g.learned.Load())
	recent.Lock()
	g.vocabulary.compiled[g.key] = g
	others := slices.DeleteFunc(recent.grammars, func(pointer weak.Pointer[Grammar]) bool {
		other := pointer.Value()
		if other == nil || other == g {
			return true
		}
		count, bytes = count+1, bytes+other.size+int(other.learned.Load())
		if count <= maxGrammars && bytes <= maxGrammarBytes {
			return false
		}
		if other.vocabulary.compiled[other.key] == other {
			delete(other.vocabulary.compiled, other.key)
		}
		evicted = append(evicted, other)
		return true
	})
	recent.grammars = slices.Insert(others, 0, self)
	recent.Unlock()

	for _, other := range evicted {
		other.mutex.Lock()
		other.machine.forget()
		other.learned.Store(0)
		other.mutex.Unlock()
	}
}
