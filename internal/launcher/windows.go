package launcher

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	// pointerAt is where a DOS header has the offset of the PE headers.
	pointerAt = 0x3c
	// headersAt leaves room for the shell's lines before the PE headers.
	headersAt = 0xc0
)

// shellHeader returns a start for a Windows executable that makes it a shell script
// too. To a shell the DOS header becomes an assignment, and the next line runs the
// script in the given block. The PE headers move into spare room, so no section does.
func shellHeader(executable []byte, scriptBlock int) ([]byte, error) {
	file, err := pe.NewFile(bytes.NewReader(executable))
	if err != nil {
		return nil, fmt.Errorf("the Windows runtime is damaged: %w", err)
	}
	const signatureAndFileHeader, sectionHeader = 24, 40
	size := signatureAndFileHeader + int(file.SizeOfOptionalHeader) + sectionHeader*len(file.Sections)
	optional, is64 := file.OptionalHeader.(*pe.OptionalHeader64)
	if !is64 || headersAt+size > min(int(optional.SizeOfHeaders), len(executable)) {
		return nil, errors.New("the Windows runtime has no room for a portable header; build it with CGO_ENABLED=0")
	}
	old := int(binary.LittleEndian.Uint32(executable[pointerAt:]))
	start := append(make([]byte, headersAt), executable[old:old+size]...)

	header := fmt.Appendf(nil, "%-*s", pointerAt, "MZqFpD='\n")
	header = binary.LittleEndian.AppendUint32(header, headersAt)
	header = fmt.Appendf(header, "'\neval \"$(dd if=\"$0\" bs=%d skip=%d count=1 2>/dev/null)\"\necho \"$0 is truncated\" >&2;exit 1\n", block, scriptBlock)
	copy(start, header)
	return start, nil
}
