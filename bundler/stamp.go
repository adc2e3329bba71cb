package bundler

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// A bundle that has lost its end has lost its ZIP directory, and would look like
// the packer. So Create writes into its copy of the executable: stamp is a
// marker to find the variable by, then the offset at which the weights end.
// That is zero in the packer.
//
// The marker must occur once in the executable, so nothing may spell it again.
var stamp = [markerBytes + 8]byte{0xf1, 'm', 'k', 'b', 'u', 'n', 'd', 'l', 'e', ' ', 'e', 'n', 'd', 's', 0x9d, 0x3a}

const (
	markerBytes = 16
	// maxRuntimeBytes bounds the search for the marker in an unknown file.
	maxRuntimeBytes = 256 << 20
)

// findStamp returns the eight bytes that follow the marker, or nil.
func findStamp(executable []byte) []byte {
	_, rest, _ := bytes.Cut(executable[:min(len(executable), maxRuntimeBytes)], stamp[:markerBytes])
	if len(rest) < 8 {
		return nil
	}
	return rest[:8]
}

// stampedEnd is where the file says that its weights end, or zero.
func stampedEnd(executable []byte) uint64 {
	if field := findStamp(executable); field != nil {
		return binary.LittleEndian.Uint64(field)
	}
	return 0
}

// declaredEnd is where the model's local header says that the weights end, or
// zero. It stands in for the stamp in bundles that could not be given one.
func declaredEnd(data []byte) uint64 {
	const sizesBytes = 16
	blank := entry{name: modelName}.localHeader()
	nameAndField := blank[bytes.Index(blank, []byte(modelName)) : len(blank)-sizesBytes]
	for start := modelAlignment; start <= min(len(data), maxRuntimeBytes); start += modelAlignment {
		if bytes.HasSuffix(data[:start-sizesBytes], nameAndField) {
			return uint64(start) + binary.LittleEndian.Uint64(data[start-sizesBytes:])
		}
	}
	return 0
}

// stamped returns a copy of the executable that knows it is a bundle.
func stamped(executable []byte, weightsEnd int64) ([]byte, error) {
	if findStamp(executable) == nil {
		return nil, errors.New("the runtime is not an mkbundle executable")
	}
	if stampedEnd(executable) != 0 {
		return nil, errors.New("the runtime is a bundle already; use the plain mkbundle executable")
	}
	// macOS kills a program whose signed pages have changed.
	if isMachO := bytes.HasPrefix(executable, []byte{0xcf, 0xfa, 0xed, 0xfe}); isMachO {
		return executable, nil
	}
	executable = bytes.Clone(executable)
	binary.LittleEndian.PutUint64(findStamp(executable), uint64(weightsEnd))
	return executable, nil
}
