package bundler

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"mkbundle/internal/stamp"
	"mkbundle/internal/units"
)

// maxRuntimeBytes bounds the search for signs of a bundle in an unknown file.
const maxRuntimeBytes = 256 << 20

// missingDirectory tells a bundle that has lost its end from any other file.
func missingDirectory(data []byte) error {
	stamped, _ := stamp.Read(data[:min(len(data), maxRuntimeBytes)])
	switch end := cmp.Or(stamped.End, declaredEnd(data)); {
	case end == 0:
		return ErrNotBundle
	case uint64(len(data)) < end:
		return fmt.Errorf("the bundle is truncated: its last %s or more are missing; copy or download it again", units.Bytes(end-uint64(len(data))))
	}
	return errors.New("the bundle is truncated or damaged: its ZIP directory is unreadable; copy or download it again")
}

// declaredEnd is where the first weights' local header says that they end, or
// zero. It stands in for the stamp in a bundle that starts with a script.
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
