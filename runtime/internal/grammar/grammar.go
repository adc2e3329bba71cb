// Package grammar constrains a reply to a GBNF grammar, a JSON Schema or an Expr.
//
// Each becomes a program that reads bytes, so a token may end inside a
// character. A machine turns the program into a DFA as far as replies lead, and
// a state's allowed tokens are found once, by walking a trie of the vocabulary.
// Whatever cannot be completed is pruned first, so a reply never meets a dead end.
package grammar

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"mkbundle/runtime/internal/tokenizer"
)

const (
	maxGBNFBytes   = 1 << 20
	maxSchemaBytes = 2 << 20
	maxNesting     = 100
	// These take hundreds of bytes each while a grammar is compiled.
	maxObjects = 1 << 16 // of a schema, or of all the tools of a request
	maxItems   = 1 << 18 // of a GBNF grammar: its strings, classes, names and operators
)

// A Source is a constraint as a user gives it: one of the two, or neither.
type Source struct {
	GBNF   string
	Schema json.RawMessage
	// Lenient leaves to the model what cannot be enforced of a schema, as with a tool that is not strict.
	Lenient bool
}

// JSONObject returns the constraint to any JSON object.
func JSONObject() Source { return Source{Schema: json.RawMessage(`{"type": "object"}`)} }

// IsZero reports whether s constrains nothing.
func (s Source) IsZero() bool { return s.GBNF == "" && len(s.Schema) == 0 }

// Key is equal for equal sources.
func (s Source) Key() string {
	return fmt.Sprintf("%t %d %s %s", s.Lenient, len(s.GBNF), s.GBNF, s.Schema)
}

func (s Source) fault(err error) error {
	if s.GBNF != "" {
		return fmt.Errorf("grammar: %w", err)
	}
	return fmt.Errorf("JSON schema: %w", err)
}

// A Vocabulary compiles grammars for one model. It is safe for concurrent use.
type Vocabulary struct {
	tokenizer *tokenizer.Tokenizer
	index     func() *index
	compiled  map[[sha256.Size]byte]*Grammar
}

// An index has the tokens that are text.
type index struct {
	plain, rest *trie
	plainMask   bitSet
}

// NewVocabulary returns at once: the work is left to the first grammar that needs it.
func NewVocabulary(t *tokenizer.Tokenizer) *Vocabulary {
	v := &Vocabulary{tokenizer: t, compiled: map[[sha256.Size]byte]*Grammar{}}
	v.index = sync.OnceValue(func() *index {
		var plain, rest []piece
		mask := newBitSet(t.Size())
		for id := range int32(t.Size()) {
			switch text := t.Piece(id); {
			case text == "" || t.IsEndOfGeneration(id):
			case isPlain(text):
				plain = append(plain, piece{text, id})
				mask.set(id)
			default:
				rest = append(rest, piece{text, id})
			}
		}
		return &index{newTrie(plain), newTrie(rest), mask}
	})
	return v
}

// Token returns the token that is spelled text, if there is one.
func (v *Vocabulary) Token(text string) (int32, bool) {
	ids := v.tokenizer.Encode(text, tokenizer.Options{ParseSpecial: true})
	if len(ids) == 1 && v.tokenizer.Spelling(ids[0]) == text {
		return ids[0], true
	}
	return 0, false
}

// Control returns the control token that is spelled text, if there is one.
func (v *Vocabulary) Control(text string) (int32, bool) {
	id, ok := v.Token(text)
	return id, ok && v.tokenizer.IsControl(id)
}

// Compile returns the grammar of a source that is not zero.
func (v *Vocabulary) Compile(s Source) (*Grammar, error) {
	g, err := v.Build("source "+s.Key(), func() (*Expr, error) { return v.parse(s) })
	if err != nil {
		return nil, s.fault(err)
	}
	return g, nil
}

// Parse returns a source as an Expr that is known to compile, for use in a larger one.
func (v *Vocabulary) Parse(s Source) (*Expr, error) {
	e, err := v.parse(s)
	if err == nil {
		_, err = assemble(e, v.Control)
	}
	if err != nil {
		return nil, s.fault(err)
	}
	return e, nil
}

func (v *Vocabulary) parse(s Source) (*Expr, error) {
	switch {
	case s.GBNF != "" && len(s.Schema) > 0:
		return nil, errors.New("a JSON schema is given too; leave out one of them")
	case len(s.GBNF) > maxGBNFBytes:
		return nil, tooLong(len(s.GBNF), maxGBNFBytes)
	case s.GBNF != "":
		return parseGBNF(s.GBNF, v)
	}
	e, err := translateSchema(s.Schema, s.Lenient)
	if err != nil && s.Lenient && len(s.Schema) <= maxSchemaBytes {
		return translateSchema(JSONObject().Schema, true)
	}
	return e, err
}

func translateSchema(data json.RawMessage, lenient bool) (*Expr, error) {
	root, err := parseSchema(data, !lenient, &budget{})
	if err != nil {
		return nil, err
	}
	t := newTranslator(JSON)
	t.lenient = lenient
	return t.finish(t.value(root))
}

func tooLong(bytes, limit int) error {
	return fmt.Errorf("it has %d bytes, and the limit is %d", bytes, limit)
}

// A fault is an error on its way out of a parser, as a panic.
type fault struct{ error }

func fail(format string, arguments ...any) { panic(fault{fmt.Errorf(format, arguments...)}) }

// catch, when deferred, turns a fault into an error.
func catch(err *error) {
	switch f := recover().(type) {
	case nil:
	case fault:
		*err = f.error
	default:
		panic(f)
	}
}
