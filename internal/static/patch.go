package static

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"mkbundle/internal/mmap"
)

// A patchTable is what Patch tells the entry stub and Restart.
type patchTable struct {
	linkedEntry uint64
	isCgo       uint64     // the address of runtime.iscgo
	hooks       [62]uint64 // addresses of pointers into C; zero ends the list
	loader      [256]byte  // the path that the linker asked for; zero ends it
}

// table starts out not all zero, or it would have no bytes in the file.
var table = patchTable{linkedEntry: 1}

// The symbols that Patch looks for.
const (
	entrySymbol = "mkbundle/internal/static.entry.abi0"
	tableSymbol = "mkbundle/internal/static.table"
	isCgoSymbol = "runtime.iscgo"
	hookSymbols = `^((runtime\.)?_cgo_[a-z_]+|syscall\.cgo_libc_\w+)$`
)

// Fields of the ELF64 header.
const (
	entryField          = 24
	programHeadersField = 32
	programHeaderBytes  = 56
)

// Patch returns a copy of a Linux executable that starts without a loader, or
// nil if it does so already. The executable may be for another processor.
func Patch(executable []byte) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(executable))
	if err != nil {
		return nil, err
	}
	interpreter := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	switch {
	case interpreter < 0:
		return nil, nil
	case file.Class != elf.ELFCLASS64 || file.Machine != elf.EM_X86_64 && file.Machine != elf.EM_AARCH64:
		return nil, fmt.Errorf("there is no static start for %v", file.Machine)
	case file.Type != elf.ET_EXEC:
		return nil, errors.New("it is position-independent; build it without -buildmode=pie")
	}
	t, entry, tableAddress, err := readSymbols(file)
	if err != nil {
		return nil, err
	}
	if n, _ := file.Progs[interpreter].ReadAt(t.loader[:], 0); n == 0 || n == len(t.loader) {
		return nil, errors.New("the name of its loader is unreadable")
	}
	copied := bytes.NewBuffer(make([]byte, 0, len(executable)))
	_ = mmap.Copy(copied, executable) // A buffer takes all.
	p := patcher{file: file, data: copied.Bytes()}
	p.writeAt(tableAddress, t)
	p.fillImports()
	p.write(entryField, entry)
	p.write(binary.LittleEndian.Uint64(executable[programHeadersField:])+uint64(interpreter)*programHeaderBytes, uint32(elf.PT_NULL))
	return p.data, p.err
}

func readSymbols(file *elf.File) (t patchTable, entry, tableAddress uint64, err error) {
	symbols, _ := file.Symbols() // Without any, none is found below.
	isHook := regexp.MustCompile(hookSymbols)
	var hooks []uint64
	for _, s := range symbols {
		// One hook is a constant in builds with cgo, and writing it would crash.
		writable := int(s.Section) < len(file.Sections) && file.Sections[s.Section].Flags&elf.SHF_WRITE != 0
		switch {
		case s.Name == entrySymbol:
			entry = s.Value
		case s.Name == tableSymbol && s.Size == uint64(binary.Size(t)):
			tableAddress = s.Value
		case s.Name == isCgoSymbol:
			t.isCgo = s.Value
		case writable && elf.ST_TYPE(s.Info) == elf.STT_OBJECT && s.Size == 8 && isHook.MatchString(s.Name):
			hooks = append(hooks, s.Value)
		}
	}
	switch {
	case len(symbols) == 0:
		return t, 0, 0, errors.New("it has no symbol table; build it without -ldflags=-s, and do not strip it")
	case entry == 0 || tableAddress == 0 || t.isCgo == 0 || len(hooks) >= len(t.hooks):
		return t, 0, 0, errors.New("its symbols are not those that this version of mkbundle knows")
	}
	t.linkedEntry = file.Entry
	copy(t.hooks[:], hooks)
	return t, entry, tableAddress, nil
}

// A patcher writes into a copy of a file, and keeps the last error.
type patcher struct {
	file *elf.File
	data []byte
	err  error
}

// fillImports makes the addresses of C functions other than zero, which purego
// checks as it starts in a build with cgo. The loader overwrites them.
func (p *patcher) fillImports() {
	section := p.file.Section(".rela.dyn")
	if section == nil {
		return
	}
	imports := []uint32{uint32(elf.R_X86_64_64), uint32(elf.R_X86_64_GLOB_DAT)}
	if p.file.Machine == elf.EM_AARCH64 {
		imports = []uint32{uint32(elf.R_AARCH64_ABS64), uint32(elf.R_AARCH64_GLOB_DAT)}
	}
	var relocation elf.Rela64
	for reader := section.Open(); binary.Read(reader, binary.LittleEndian, &relocation) == nil; {
		if slices.Contains(imports, elf.R_TYPE64(relocation.Info)) {
			p.writeAt(relocation.Off, uint64(1))
		}
	}
}

// writeAt writes the value that will be loaded at an address.
func (p *patcher) writeAt(address uint64, value any) {
	for _, segment := range p.file.Progs {
		if segment.Type == elf.PT_LOAD && address-segment.Vaddr < segment.Filesz {
			p.write(address-segment.Vaddr+segment.Off, value)
			return
		}
	}
	p.err = fmt.Errorf("its address %#x is not in the file", address)
}

func (p *patcher) write(offset uint64, value any) {
	if _, err := binary.Encode(p.data[min(offset, uint64(len(p.data))):], binary.LittleEndian, value); err != nil {
		p.err = errors.New("it is truncated")
	}
}
