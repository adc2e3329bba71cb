package units

import (
	"math"
	"testing"
)

func TestBytes(t *testing.T) {
	for size, want := range map[uint64]string{
		0: "0 bytes", 1: "1 byte", 1023: "1023 bytes", 1024: "1.0 KiB", 1<<20 - 1: "1.0 MiB", 5 << 29: "2.5 GiB", math.MaxUint64: "16.0 EiB",
	} {
		if got := Bytes(size); got != want {
			t.Errorf("%d is %q, want %q", size, got, want)
		}
	}
}
