package detect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"mkbundle/internal/child"
	"mkbundle/internal/gpu/vulkan"
)

// vendors are by their numbers on the PCI bus.
var vendors = map[uint32]Vendor{0x10de: NVIDIA, 0x1002: AMD, 0x8086: "Intel"}

// hypervisors give a virtual machine a display adapter that computes nothing.
var hypervisors = []int64{0x1234, 0x1414, 0x15ad, 0x1af4, 0x1b36, 0x80ee}

// MayHaveVulkan reports whether ListVulkan is worth its cost: whether there are
// both a GPU's device file and a driver, or the user points to a driver.
func MayHaveVulkan() bool {
	if os.Getenv("VK_DRIVER_FILES")+os.Getenv("VK_ICD_FILENAMES")+os.Getenv("VK_ADD_DRIVER_FILES") != "" {
		return true
	}
	if runtime.GOOS == "windows" {
		return exists(filepath.Join(os.Getenv("SystemRoot"), "System32", "vulkan-1.dll"))
	}
	if len(renderNodes()) == 0 && !exists(rooted("dev/nvidiactl")) && !exists(rooted("dev/dxg")) {
		return false
	}
	folders := append([]string{"/etc", "/usr/share", "/usr/local/share", "/run/opengl-driver/share"}, filepath.SplitList(os.Getenv("XDG_DATA_DIRS"))...)
	return slices.ContainsFunc(folders, func(folder string) bool {
		drivers, _ := os.ReadDir(rooted(folder, "vulkan/icd.d")) // most have none
		return len(drivers) > 0
	})
}

// renderNodes returns the device files of GPUs, without those of hypervisors.
func renderNodes() (names []string) {
	entries, _ := os.ReadDir(rooted("dev/dri")) // no folder, no GPUs
	for _, e := range entries {
		vendor := readNumber(rooted("sys/class/drm", e.Name(), "device/vendor"))
		if strings.HasPrefix(e.Name(), "renderD") && !slices.Contains(hypervisors, vendor) {
			names = append(names, "/dev/dri/"+e.Name())
		}
	}
	return names
}

// ListVulkan returns each GPU once, under its best driver. GGML_VK_VISIBLE_DEVICES
// chooses and orders them, by the loader's numbers, as it does for llama.cpp.
//
// It loads every driver of the system, so a program that must survive a broken one calls it in a child.
func ListVulkan() ([]GPU, error) {
	all, err := vulkan.List()
	if err != nil {
		return nil, err
	}
	const variable = "GGML_VK_VISIBLE_DEVICES"
	visible := all
	if list, set := os.LookupEnv(variable); set {
		visible = nil
		for entry := range strings.SplitSeq(list, ",") {
			if i, err := strconv.Atoi(strings.TrimSpace(entry)); err == nil && i >= 0 && i < len(all) && !slices.Contains(visible, all[i]) {
				visible = append(visible, all[i])
			}
		}
	}
	var gpus []GPU
	var taken []*vulkan.GPU
	for _, g := range slices.Concat(visible, all) {
		superseded := slices.ContainsFunc(visible, func(other *vulkan.GPU) bool { return other.Supersedes(g) })
		if superseded && slices.Contains(visible, g) || slices.ContainsFunc(taken, g.Is) {
			continue
		}
		found := describeVulkan(g)
		if !slices.Contains(visible, g) {
			found.Problem, found.Hidden = variable+" hides it", true
		}
		gpus, taken = append(gpus, found), append(taken, g)
	}
	// Drivers leave out in silence what they cannot open.
	for _, name := range renderNodes() {
		if errors.Is(checkAccess(rooted(name)), fs.ErrPermission) {
			gpus = append(gpus, GPU{Name: "the GPU at " + name, Problem: noPermission(name)})
		}
	}
	return gpus, nil
}

func describeVulkan(g *vulkan.GPU) GPU {
	return GPU{
		Vendor: cmp.Or(vendors[g.Vendor], Vendor(fmt.Sprintf("%#04x", g.Vendor))), Name: child.Quote(g.Name), PCI: g.PCI, ID: g.ID,
		Integrated: g.Integrated, Software: g.Software, Matrices: g.HasMatrices(), Total: g.Total, Driver: child.Quote(g.Driver), Problem: g.Problem,
	}
}

// CarveOutAt returns the memory that the firmware keeps for the AMD APU at a PCI address, or zero.
func CarveOutAt(pci string) int64 {
	return readNumber(rooted("sys/bus/pci/devices", pci, "mem_info_vram_total"))
}
