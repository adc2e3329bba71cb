package vulkan

import (
	"errors"
	"runtime"
	"slices"
	"sync"

	"mkbundle/internal/gpu/driver"
)

const version13 = 1<<22 | 3<<12

// load starts the system's Vulkan loader, which stays until the process ends.
var load = sync.OnceValues(func() (*functions, error) {
	library := "libvulkan.so.1"
	if runtime.GOOS == "windows" {
		library = "vulkan-1.dll"
	}
	lookUp, err := driver.Symbol(library, "vkGetInstanceProcAddr")
	if err != nil {
		return nil, err
	}
	application := struct {
		head
		_          [3]uintptr
		_, version uint32
	}{version: version13}
	info := struct {
		head
		_           uint32
		application pointer
		_           [4]uintptr
	}{head: head{kind: 1}, application: pointer(&application)}
	var instance handle
	if err := (&functions{lookUp: lookUp}).call("vkCreateInstance", uintptr(pointer(&info)), 0, uintptr(pointer(&instance))); err != nil {
		return nil, err
	}
	f := &functions{lookUp: lookUp, instance: instance}
	if f.address("vkGetPhysicalDeviceProperties2") == 0 {
		return nil, errors.New("the Vulkan loader is too old; update the graphics driver")
	}
	return f, nil
})

// List returns the devices of all the system's drivers, in the loader's order. A GPU
// that has two drivers is there twice.
func List() ([]*GPU, error) {
	f, err := load()
	if err != nil {
		return nil, err
	}
	handles, err := list(f, "vkEnumeratePhysicalDevices", handle(0), f.instance)
	if err != nil {
		return nil, err
	}
	var gpus []*GPU
	for _, h := range handles {
		gpus = append(gpus, describe(f, h))
	}
	return gpus, nil
}

// VkDriverIds, from those that are known to compute best. Others, such as a
// translation to Direct3D, come after them.
var preferredDrivers = []uint32{
	3, // RADV
	4, // NVIDIA's own
	6, // ANV
	5, // Intel's for Windows
	1, // AMD's own
	2, // AMDVLK
}

// Is reports whether g and other are one GPU, under the same driver or another. One
// driver may give all its GPUs the same UUID.
func (g *GPU) Is(other *GPU) bool {
	if g.PCI != "" && other.PCI != "" {
		return g.PCI == other.PCI
	}
	return g == other || g.uuid == other.uuid && g.uuid != [16]byte{} && g.driverID != other.driverID
}

// Supersedes reports whether g and other are one GPU, for which g's driver is the better.
func (g *GPU) Supersedes(other *GPU) bool {
	if !g.Is(other) {
		return false
	}
	if (g.Problem == "") != (other.Problem == "") {
		return g.Problem == ""
	}
	rank := func(g *GPU) int {
		if i := slices.Index(preferredDrivers, g.driverID); i >= 0 {
			return i
		}
		return len(preferredDrivers) + int(g.driverID)
	}
	return rank(g) < rank(other)
}
