package tokenizer

import (
	"hash/maphash"
	"math/bits"
)

// A stringList holds many strings in two allocations without pointers inside,
// so that it is quick to build and the garbage collector never scans it.
type stringList struct {
	text string
	ends []uint32
}

// buildList makes a list of count strings; write appends the i-th to its argument.
func buildList(count int, write func(text []byte, i int) []byte) stringList {
	const typicalLength = 8
	text := make([]byte, 0, count*typicalLength)
	ends := make([]uint32, count+1)
	for i := range count {
		text = write(text, i)
		ends[i+1] = uint32(len(text))
	}
	return stringList{string(text), ends}
}

func (l *stringList) at(i int32) string { return l.text[l.ends[i]:l.ends[i+1]] }

func (l *stringList) len() int32 { return int32(len(l.ends) - 1) }

// longest returns the length of the longest string.
func (l *stringList) longest() (bytes int) {
	for i := range l.len() {
		bytes = max(bytes, len(l.at(i)))
	}
	return bytes
}

// A table finds the strings of a list by open addressing. A key is a string
// and a cut: in a table of merges, the place where its two halves meet.
type table struct {
	keys  stringList
	cuts  []uint16 // nil in a table of tokens
	slots []int32  // an index into keys plus one; zero is free
	seed  maphash.Seed
}

// newTable indexes the keys that include accepts. Of equal keys, the first counts.
func newTable(keys stringList, cuts []uint16, include func(i int32) bool) table {
	t := table{keys, cuts, make([]int32, 2<<bits.Len32(uint32(keys.len()))), maphash.MakeSeed()}
	for i := range keys.len() {
		if !include(i) {
			continue
		}
		cut := 0
		if cuts != nil {
			cut = int(cuts[i])
		}
		if slot := t.slot(keys.at(i), cut); *slot == 0 {
			*slot = i + 1
		}
	}
	return t
}

// find returns the index of a key, or none.
func (t *table) find(key string, cut int) int32 { return *t.slot(key, cut) - 1 }

func (t *table) slot(key string, cut int) *int32 {
	const spread = 0x9e3779b97f4a7c15
	mask := uint64(len(t.slots) - 1)
	for hash := maphash.String(t.seed, key) + uint64(cut)*spread; ; hash++ {
		slot := &t.slots[hash&mask]
		if i := *slot - 1; i < 0 || t.keys.at(i) == key && (t.cuts == nil || int(t.cuts[i]) == cut) {
			return slot
		}
	}
}
