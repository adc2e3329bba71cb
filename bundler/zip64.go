package bundler

import (
	"encoding/binary"
	"fmt"
)

// The ZIP records of a bundle. archive/zip reads them, but cannot write them: it
// neither goes back to fill in the checksum of a streamed member, nor gives a
// raw member the local ZIP64 field without which unzip rejects it past 4 GiB.
// Every record has its ZIP64 form at any size, so small tests cover large files.

const (
	zip64Version = 45
	madeByUnix   = 3<<8 | zip64Version
	namesAreUTF8 = 1 << 11
	fixedDate    = 1<<5 | 1 // 1980-01-01: the time of packing must not show.
	regularFile  = 0o100644 << 16
	zip64Field   = 1
	seeZip64     = 0xffffffff

	endOfDirectory = "PK\x05\x06"
)

// entry is a member's place in the archive.
type entry struct {
	name       string
	method     uint16
	crc        uint32
	offset     int64 // of the local header, from the start of the whole file
	storedSize int64
	size       int64
}

// common is the run of fields that both of a member's headers have.
func (e entry) common() []byte {
	return record(uint16(zip64Version), uint16(namesAreUTF8), e.method, uint16(0), uint16(fixedDate),
		e.crc, uint32(seeZip64), uint32(seeZip64), uint16(len(e.name)))
}

func (e entry) localHeader() []byte {
	extra := record(uint16(zip64Field), uint16(16), e.size, e.storedSize)
	return record([]byte("PK\x03\x04"), e.common(), uint16(len(extra)), []byte(e.name), extra)
}

func (e entry) centralHeader() []byte {
	const commentLength, disk, internalAttributes = uint16(0), uint16(0), uint16(0)
	extra := record(uint16(zip64Field), uint16(24), e.size, e.storedSize, e.offset)
	return record([]byte("PK\x01\x02"), uint16(madeByUnix), e.common(), uint16(len(extra)),
		commentLength, disk, internalAttributes, uint32(regularFile), uint32(seeZip64), []byte(e.name), extra)
}

// directory returns the end of the archive, short of its comment, to be written
// at the given offset.
func directory(entries []entry, offset int64, commentLength uint16) []byte {
	var headers []byte
	for _, e := range entries {
		headers = append(headers, e.centralHeader()...)
	}
	const disk, disks = 0, uint32(1)
	count, size := int64(len(entries)), int64(len(headers))
	shortCount := uint16(min(count, 0xffff))
	end64 := record(uint16(madeByUnix), uint16(zip64Version), uint32(disk), uint32(disk), count, count, size, offset)
	return record(headers,
		[]byte("PK\x06\x06"), int64(len(end64)), end64,
		[]byte("PK\x06\x07"), uint32(disk), offset+size, disks,
		[]byte(endOfDirectory), uint16(disk), uint16(disk), shortCount, shortCount, uint32(size), uint32(seeZip64), commentLength)
}

// record joins sized integers and byte slices, little-endian.
func record(fields ...any) []byte {
	var data []byte
	for _, field := range fields {
		var err error
		if data, err = binary.Append(data, binary.LittleEndian, field); err != nil {
			panic(fmt.Sprintf("bundler: a ZIP field of type %T has no size", field))
		}
	}
	return data
}
