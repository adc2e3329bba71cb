package bundler

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/launcher"
)

// The places of the fields in windowsRuntime, from the PE specification.
const checksumAt, tableEntryAt = 0x80 + 88, 0x80 + 168

func windowsRuntime() Runtime {
	header := make([]byte, 0x200)
	copy(header, "MZ")
	header[0x3c] = 0x80
	copy(header[0x80:], "PE\x00\x00")
	copy(header[0x80+24:], "\x0b\x02")
	header[checksumAt] = 7 // as some linkers leave it
	r := runtimeFor(launcher.Windows)
	r.Executable = append(header, r.Executable...)
	return r
}

// signForWindows changes a file as signtool does.
func signForWindows(data []byte, signature string) []byte {
	signed := append(slices.Clone(data), make([]byte, -len(data)&7)...)
	table := record(uint32(8+len(signature)), uint16(0x200), uint16(2), []byte(signature))
	binary.LittleEndian.PutUint32(signed[checksumAt:], 0x12345678)
	copy(signed[tableEntryAt:], record(uint32(len(signed)), uint32(len(table))))
	return append(signed, table...)
}

func TestAuthenticodeLeavesABundleIntact(t *testing.T) {
	private, public := keyPair(1)
	signature := strings.Repeat("s", 100_000) // more than ZIP readers search for a directory
	for padding := range 8 {
		c := smallest(private)
		c.Runtimes, c.Files["LICENSE"] = []Runtime{windowsRuntime()}, []byte("abcdefgh"[:padding])
		_, data := create(t, c)
		signed := signForWindows(data, signature)
		if b, err := parse(signed); err != nil || !b.Authenticode || b.Verify(t.Context(), public) != nil {
			t.Fatalf("%v, then %v", err, check(t, signed, public))
		}
		for _, offset := range []int{checksumAt - 1, checksumAt + 4, tableEntryAt, tableEntryAt + 8, len(data) - 1, len(signed) - len(signature) - 9} {
			changed := bytes.Clone(signed)
			if changed[offset] ^= 1; check(t, changed, public) == nil {
				t.Errorf("a change at %d of %d passes", offset, len(data))
			}
		}
		if data[checksumAt]++; check(t, data, public) == nil {
			t.Error("a changed checksum passes without a signature")
		}
		if check(t, signForWindows(data, "a directory: "+endOfDirectory), public) == nil {
			t.Error("a second directory passes")
		}
	}
}
