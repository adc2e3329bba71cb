//go:build amd64 || arm64

package static

func entry() //nolint:unused // The ELF header points here.

// entryAddress is called only to keep the linker from dropping entry.
func entryAddress() uintptr
