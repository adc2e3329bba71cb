package vulkan

import (
	"math/rand/v2"
	"testing"

	"mkbundle/internal/gpu/driver"
)

func TestBoxesFillTheGridOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 300 {
		grid, most := [3]uint32{random.Uint32N(20), random.Uint32N(20), random.Uint32N(5)}, 1+random.Uint64N(500)
		if i == 0 {
			grid, most = [3]uint32{70000, 2, 1}, 1<<40
		}
		visits := make([]int, grid[0]*grid[1]*grid[2])
		for origin, size := range cut(grid, most) {
			blocks := size[0] * size[1] * size[2]
			if uint64(blocks) > most || size[0] > 65535 {
				t.Fatalf("%v in boxes of %d has one of %v", grid, most, size)
			}
			for n := range blocks {
				x, y, z := origin[0]+n%size[0], origin[1]+n/size[0]%size[1], origin[2]+n/size[0]/size[1]
				visits[(z*grid[1]+y)*grid[0]+x]++
			}
		}
		for block, n := range visits {
			if n != 1 {
				t.Fatalf("%v in boxes of %d: block %d ran %d times", grid, most, block, n)
			}
		}
	}
}

// The types are those of an NVIDIA card: the host's, its own, and a window of 256 MiB.
func TestMemoryTypes(t *testing.T) {
	const mapped = hostVisible | hostCoherent
	var h heaps
	h.typeCount = uint32(copy(h.types[:], []struct{ flags, heap uint32 }{
		{0, 1}, {deviceLocal | special, 0}, {deviceLocal | mapped, 2}, {deviceLocal | mapped, 0}, {deviceLocal, 0}, {mapped, 1}, {mapped | hostCached, 1},
	}))
	for i, c := range []struct {
		allowed        uint32
		heap           int
		needed, wished uint32
		want           int
	}{
		{0xff, 0, 0, deviceLocal, 4}, {0xef, 0, 0, deviceLocal, 3}, {0xfe, 1, 0, 0, 5},
		{0xff, -1, mapped, mapped, 5}, {0xff, -1, mapped | hostCached, mapped | hostCached, 6}, {0x3, 0, 0, deviceLocal, -1},
	} {
		if got := h.choose(c.allowed, c.heap, c.needed, c.wished); got != c.want {
			t.Errorf("case %d: type %d, want %d", i, got, c.want)
		}
	}
}

func TestTheBetterDriverOfAGPUSupersedes(t *testing.T) {
	at := func(pci string, uuid byte, driverID uint32, problem string) *GPU {
		return &GPU{Properties: driver.Properties{PCI: pci}, uuid: [16]byte{uuid}, driverID: driverID, Problem: problem}
	}
	const amdvlk, radv, dozen = 2, 3, 23
	for name, c := range map[string]struct {
		first, second *GPU
		want          bool
	}{
		"RADV and AMDVLK":    {at("a", 1, radv, ""), at("a", 2, amdvlk, ""), true},
		"two cards":          {at("a", 1, radv, ""), at("b", 1, amdvlk, ""), false},
		"without an address": {at("", 1, amdvlk, ""), at("a", 1, dozen, ""), true},
		"one that is old":    {at("a", 1, amdvlk, ""), at("a", 0, radv, "old"), true},
		"two of one driver":  {at("", 1, radv, ""), at("", 1, radv, "old"), false},
	} {
		if c.first.Supersedes(c.second) != c.want || c.second.Supersedes(c.first) {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}
