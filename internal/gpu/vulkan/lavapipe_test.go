//go:build full && linux && amd64

package vulkan

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/testkit/mesa"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func lavapipe(t *testing.T) bool {
	return mesa.Inside(t, slices.Concat(mesa.Lavapipe(t), mesa.Validation(t))...)
}

// overhear has each of the named functions write its letter when it is called.
func overhear(d *Device, letters map[string]string) *strings.Builder {
	var heard strings.Builder
	for name, letter := range letters {
		original := d.address(name)
		d.found.Store(name, purego.NewCallback(func(a, b, c, d, e, f, g, h, i, j uintptr) uintptr {
			heard.WriteString(letter)
			result, _, _ := purego.SyscallN(original, a, b, c, d, e, f, g, h, i, j)
			return result
		}))
	}
	return &heard
}

const sweepBytes = 16 << 10

// sweep launches the kernel that fills memory, with blocks that are said to take that long.
func sweep(t *testing.T, d *Device, memory driver.Address, blocks int, seconds float64) error {
	kernel := must(d.Kernel(driver.Spec{Name: "sweep", Threads: 256}))(t)
	argument := [2]uint64{uint64(memory), 1}
	return d.Launch(driver.Launch{Kernel: kernel, Grid: [3]uint32{uint32(blocks), 1, 1}, Threads: 256, BlockSeconds: seconds}, unsafe.Pointer(&argument), 16)
}

// No validation layer finds a missing barrier between kernels, and lavapipe's results would stay right.
func TestABarrierFollowsEveryCommand(t *testing.T) {
	if !lavapipe(t) {
		return
	}
	d := must(must(List())(t)[0].Open(Options{}))(t)
	memory, pinned := must(d.Allocate(2*sweepBytes))(t), must(d.AllocatePinned(sweepBytes))(t)
	heard := overhear(d, map[string]string{"vkCmdDispatch": "K", "vkCmdCopyBuffer": "C", "vkCmdUpdateBuffer": "A", "vkCmdPipelineBarrier": "|"})
	graph := must(d.Capture(func() error { return errors.Join(sweep(t, d, memory, 1, 0), sweep(t, d, memory, 1, 0)) }))(t)
	must(0, errors.Join(d.Upload(memory, pinned), d.Replay(graph), d.Replay(graph), sweep(t, d, memory, 1, 0),
		d.Copy(memory+sweepBytes, memory, sweepBytes), d.Download(pinned, memory+sweepBytes), d.Synchronize()))(t)
	if want := "A|K|A|K|C|A|K|C|C|"; heard.String() != want || pinned[12] != 1 {
		t.Errorf("it recorded %s, want %s; the result starts with %v", heard, want, pinned[:16])
	}
	must(0, errors.Join(d.FreeGraph(graph), d.Free(memory), d.FreePinned(pinned), d.Close()))(t)
}

func TestLongWorkIsSeveralSubmissions(t *testing.T) {
	if !lavapipe(t) {
		return
	}
	d := must(must(List())(t)[0].Open(Options{}))(t)
	blocks, block := 5*d.Processors, 0.4*submission.Seconds()
	memory, pinned := must(d.Allocate(int64(blocks)*sweepBytes))(t), must(d.AllocatePinned(int64(blocks)*sweepBytes))(t)
	heard := overhear(d, map[string]string{"vkCmdDispatch": "K", "vkQueueSubmit": "S"})
	// A submission holds two waves. Five take three dispatches, of which the last leaves room for a short launch.
	graph := must(d.Capture(func() error {
		return errors.Join(sweep(t, d, memory, blocks, block), sweep(t, d, memory, 1, block), sweep(t, d, memory, 1, block))
	}))(t)
	must(0, errors.Join(d.Replay(graph), d.Download(pinned, memory), d.Synchronize()))(t)
	if want := "KKKKKSSSS"; heard.String() != want {
		t.Errorf("it called %s, want %s", heard, want)
	}
	for i := range blocks {
		if got, want := *(*uint32)(unsafe.Pointer(&pinned[i*sweepBytes+4])), uint32(i*256*40503); got != want {
			t.Errorf("block %d wrote %d, want %d", i, got, want)
		}
	}
	must(0, errors.Join(d.FreeGraph(graph), d.Free(memory), d.FreePinned(pinned), d.Close()))(t)
}

func TestADamagedPipelineCacheIsNotUsed(t *testing.T) {
	if !lavapipe(t) {
		return
	}
	options := Options{Cache: t.TempDir()}
	g := must(List())(t)[0]
	// given returns how many bytes of a cache the driver is given.
	var given int
	create := g.address("vkCreatePipelineCache")
	g.found.Store("vkCreatePipelineCache", purego.NewCallback(func(device uintptr, info *[5]int, allocator, cache uintptr) uintptr {
		given = info[3]
		result, _, _ := purego.SyscallN(create, device, uintptr(unsafe.Pointer(info)), allocator, cache)
		return result
	}))
	start := func() string {
		d := must(g.Open(options))(t)
		must(0, errors.Join(d.SavePipelines(), d.Close()))(t)
		return d.pipelines.file
	}
	file := start()
	if start(); given == 0 || !regexp.MustCompile(`pipelines-\w+$`).MatchString(file) {
		t.Fatalf("the second start loaded nothing from %s", file)
	}
	content := must(os.ReadFile(file))(t)
	must(0, os.WriteFile(file, content[:len(content)-1], 0o600))(t)
	if start(); given != 0 {
		t.Errorf("the driver was given %d damaged bytes", given)
	}
}
