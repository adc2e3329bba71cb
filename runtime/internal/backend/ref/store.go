package ref

import (
	"encoding/binary"
	"io"
	"slices"

	"mkbundle/runtime/internal/backend"
)

// A store holds the pages of a cache or the slots of a state, each made when first used.
type store struct {
	group  backend.Group
	floats int
	pages  map[int32][]float32
}

func (e *executable) newStore(group backend.Group, floats int) *store {
	s := &store{group: group, floats: floats, pages: make(map[int32][]float32)}
	e.stores = append(e.stores, s)
	return s
}

func (s *store) page(number int32) []float32 {
	if s.pages[number] == nil {
		s.pages[number] = make([]float32, s.floats)
	}
	return s.pages[number]
}

func (s *store) copyPage(from, to int32) { s.pages[to] = slices.Clone(s.page(from)) }

func (e *executable) Save(ref backend.StateRef, w io.Writer) error {
	return e.eachPage(ref, func(page []float32) error { return binary.Write(w, binary.LittleEndian, page) })
}

func (e *executable) Load(ref backend.StateRef, r io.Reader) error {
	return e.eachPage(ref, func(page []float32) error { return binary.Read(r, binary.LittleEndian, page) })
}

func (e *executable) eachPage(ref backend.StateRef, visit func(page []float32) error) error {
	if err := e.limits.CheckRef(ref); err != nil {
		return err
	}
	for _, s := range e.stores {
		if s.group != ref.Group {
			continue
		}
		if err := visit(s.page(ref.Page)); err != nil {
			return err
		}
	}
	return nil
}
