// Package stamp lets an executable know that it is the start of a bundle.
//
// A bundle that has lost its end has lost its ZIP directory, and would look like
// the packer. So the bundler writes into its copy of the executable the offset
// at which the weights end. That is zero in the packer.
package stamp

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// Format is the newest bundle format that this program reads.
const Format = 2

// variable is a marker to find it by, the offset, and a tag with Format. The
// marker must occur once in the executable, so nothing may spell it again.
var variable = [...]byte{
	0xf1, 'm', 'k', 'b', 'u', 'n', 'd', 'l', 'e', ' ', 'e', 'n', 'd', 's', 0x9d, 0x3a,
	0, 0, 0, 0, 0, 0, 0, 0,
	0xf1, 'f', 'o', 'r', 'm', 'a', 't', Format,
}

// The places of the variable's parts.
const endAt, tagAt, formatAt = 16, 24, 31

// Present reports whether the running program is stamped.
func Present() bool { return binary.LittleEndian.Uint64(variable[endAt:]) != 0 }

// Blank returns the bytes that an executable without a stamp contains.
func Blank() []byte { return slices.Concat(variable[:endAt], make([]byte, 8), variable[tagAt:]) }

// A Mark is what an executable says of itself.
type Mark struct {
	End    uint64 // where the weights end
	EndAt  int64  // where End is in the executable, as a little-endian number
	Format int    // the newest bundle format that it reads
}

// Read returns the mark of an executable, and whether it has one.
func Read(executable []byte) (m Mark, found bool) {
	at := bytes.Index(executable, variable[:endAt])
	if at < 0 || len(executable) < at+tagAt {
		return m, false
	}
	v := executable[at:]
	m = Mark{End: binary.LittleEndian.Uint64(v[endAt:]), EndAt: int64(at + endAt), Format: 1}
	if len(v) > formatAt && bytes.Equal(v[tagAt:formatAt], variable[tagAt:formatAt]) { // The first release has no tag.
		m.Format = int(v[formatAt])
	}
	return m, true
}
