// Package stamp lets an executable know that it is the start of a bundle.
//
// A bundle that has lost its end has lost its ZIP directory, and would look like
// the packer. So the bundler writes into its copy of the executable the offset
// at which the weights end. That is zero in the packer.
package stamp

import (
	"bytes"
	"encoding/binary"
)

// variable is a marker to find it by, then the offset. The marker must occur
// once in the executable, so nothing may spell it again.
var variable = [markerBytes + 8]byte{0xf1, 'm', 'k', 'b', 'u', 'n', 'd', 'l', 'e', ' ', 'e', 'n', 'd', 's', 0x9d, 0x3a}

const markerBytes = 16

// Present reports whether the running program is stamped.
func Present() bool { return binary.LittleEndian.Uint64(variable[markerBytes:]) != 0 }

// Blank returns the bytes that an executable without a stamp contains.
func Blank() []byte { return append(variable[:markerBytes:markerBytes], make([]byte, 8)...) }

// Read returns the offset in an executable, and whether it has a place for one.
func Read(executable []byte) (end uint64, found bool) {
	_, rest, _ := bytes.Cut(executable, variable[:markerBytes])
	if len(rest) < 8 {
		return 0, false
	}
	return binary.LittleEndian.Uint64(rest), true
}

// With returns the pieces of an executable with another offset, which spares a
// copy of it. Read must have found a place for one.
func With(executable []byte, end uint64) [][]byte {
	at := bytes.Index(executable, variable[:markerBytes]) + markerBytes
	return [][]byte{executable[:at], binary.LittleEndian.AppendUint64(nil, end), executable[at+8:]}
}
