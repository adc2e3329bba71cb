package bundler

import (
	"bytes"
	"encoding/binary"
)

// Authenticode signing pads a Windows executable to eight bytes, appends a certificate
// table, and writes the table's place and a checksum into the header. A bundle is packed
// with zeros in those two fields, so the file as it was packed can be restored.

const checksumBytes, tableEntryBytes = 4, 8

// signingFields returns the offsets of the two fields, if data starts with a PE32+ header.
func signingFields(data []byte) (checksumAt, tableEntryAt int64, ok bool) {
	const (
		pointerAt, optionalHeaderAt = 0x3c, 24
		// These are within the optional header.
		checksum, tableEntry = 64, 144
	)
	if len(data) < pointerAt+4 || !bytes.HasPrefix(data, []byte("MZ")) {
		return 0, 0, false
	}
	start := int64(binary.LittleEndian.Uint32(data[pointerAt:]))
	header, ok := section(data, start, optionalHeaderAt+tableEntry+tableEntryBytes)
	if !ok || !bytes.HasPrefix(header, []byte("PE\x00\x00")) || !bytes.HasPrefix(header[optionalHeaderAt:], []byte{0x0b, 0x02}) {
		return 0, 0, false
	}
	return start + optionalHeaderAt + checksum, start + optionalHeaderAt + tableEntry, true
}

// withBlankSigningFields returns the pieces with zeros in the two fields, if they start with a Windows executable.
func (p pieces) withBlankSigningFields() pieces {
	const headersBytes = 4096
	checksumAt, tableEntryAt, ok := signingFields(bytes.Join(p.slice(0, headersBytes), nil))
	if !ok {
		return p
	}
	return p.with(checksumAt, make([]byte, checksumBytes)).with(tableEntryAt, make([]byte, tableEntryBytes))
}

// cutCertificates returns the file without the certificate table at its end, if it has one, and without the padding.
func cutCertificates(data []byte) (rest, table []byte) {
	_, entryAt, ok := signingFields(data)
	if !ok {
		return data, nil
	}
	start, size := int64(binary.LittleEndian.Uint32(data[entryAt:])), int64(binary.LittleEndian.Uint32(data[entryAt+4:]))
	// A table starts with a length, the revision 2.0 and the type of PKCS #7.
	if start < entryAt+tableEntryBytes || size < 8 || start+size != int64(len(data)) || !bytes.HasPrefix(data[start+4:], []byte{0, 2, 2, 0}) {
		return data, nil
	}
	const mostPadding = 7
	return data[:start-mostPadding+int64(len(bytes.TrimRight(data[start-mostPadding:start], "\x00")))], data[start:]
}

// asPacked returns the bundle's bytes before any Authenticode signing.
func (b *Bundle) asPacked() pieces {
	if !b.Authenticode {
		return pieces{b.data}
	}
	return pieces{b.data}.withBlankSigningFields()
}
