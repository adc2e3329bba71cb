package grammar

import "slices"

// fewBranches are quicker to compare with each other than to index.
const fewBranches = 16

// A place is where the branches of a oneOf may list their values: in themselves, or in a property.
type place struct {
	branches **schema // the first of them
	property string
	inside   bool
}

// A branchIndex has the branches of a oneOf by the values that they list in one place.
type branchIndex struct {
	listing  map[any][]*schema
	unlisted []*schema
}

// rivals returns the branches that a reply of the shape s may also fit, as far as
// constants tell: its own, or those of a required property, as in a tagged union.
func (t *translator) rivals(s shape, branches []*schema) []*schema {
	if len(branches) <= fewBranches {
		return branches
	}
	fewest := branches
	try := func(p place, values []any) {
		if values == nil {
			return
		}
		index := t.branchIndex(p, branches)
		t.spend(1 + len(index.unlisted)/16)
		found := slices.Clone(index.unlisted)
		for _, value := range values {
			if t.spend(1); len(found)+len(index.listing[valueKey(value)]) >= len(fewest) {
				return
			}
			found = append(found, index.listing[valueKey(value)]...)
		}
		fewest = found
	}
	try(place{branches: &branches[0]}, s.listing())
	if s.meant() == objectType {
		keys, required := t.keys(s)
		for _, key := range keys {
			if required[key] && len(fewest) > 1 {
				try(place{&branches[0], key, true}, t.conjoin(nil, s.property(key)).listing())
			}
		}
	}
	return fewest
}

func (t *translator) branchIndex(p place, branches []*schema) *branchIndex {
	if index := t.branches[p]; index != nil {
		return index
	}
	index := &branchIndex{listing: map[any][]*schema{}}
	for _, branch := range branches {
		s := t.conjoin(nil, []*schema{branch})
		if p.inside {
			s = t.conjoin(nil, s.property(p.property))
		}
		values := s.listing()
		if values == nil {
			index.unlisted = append(index.unlisted, branch)
		}
		for _, value := range values {
			t.spend(1)
			index.listing[valueKey(value)] = append(index.listing[valueKey(value)], branch)
		}
	}
	t.branches[p] = index
	return index
}

// listing returns values beyond which s allows none, or nil if it lists none.
func (s shape) listing() []any {
	for _, schema := range s {
		if schema.enum != nil {
			return schema.enum
		}
	}
	return nil
}

// valueKey is equal for equal scalars, such as 1 and 1.0.
func valueKey(scalar any) any {
	type number string
	if x, isNumber := exact(scalar); isNumber {
		return number(x.String())
	}
	return scalar
}
