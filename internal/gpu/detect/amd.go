package detect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mkbundle/internal/child"
)

// apus are the targets that exist only inside processors.
var apus = []string{
	"gfx801", "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037",
	"gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153",
}

// A node is a GPU in the topology of the kernel's compute driver, kfd.
type node struct {
	GPU
	uuid string
}

// ListAMD returns the GPUs that the kernel's amdgpu driver has, in the order in
// which HIP numbers them, followed by those that HIP will not see. It only reads
// files, and takes microseconds where there are none.
func ListAMD() []GPU {
	folder := rooted("sys/class/kfd/kfd/topology/nodes")
	entries, _ := os.ReadDir(folder) // no driver, no GPUs
	var ids []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)

	var open []node
	var closed []GPU
	for _, id := range ids {
		properties := readProperties(filepath.Join(folder, strconv.Itoa(id), "properties"))
		if properties["gfx_target_version"] == 0 {
			continue // a CPU, or a GPU that this container may not see
		}
		n := readNode(id, properties)
		// The vendor's runtime numbers only the devices that it can open.
		if n.Problem = accessProblem(properties["drm_render_minor"]); n.Problem != "" {
			closed = append(closed, n.GPU)
		} else {
			n.Ordinal = len(open)
			open = append(open, n)
		}
	}
	gpus := applyVisibility(open)
	for i := range gpus {
		if gpus[i].Target == "" && gpus[i].Problem == "" {
			gpus[i].Problem = "HSA_OVERRIDE_GFX_VERSION is not a version such as 10.3.0; correct it or unset it"
		}
	}
	return append(gpus, closed...)
}

func readProperties(path string) map[string]uint64 {
	properties := map[string]uint64{}
	for line := range strings.Lines(readText(path)) {
		if fields := strings.Fields(line); len(fields) == 2 {
			properties[fields[0]], _ = strconv.ParseUint(fields[1], 10, 64)
		}
	}
	return properties
}

func readNode(id int, properties map[string]uint64) node {
	version, location := properties["gfx_target_version"], properties["location_id"]
	render := renderNode(properties["drm_render_minor"])
	device := rooted("sys/class/drm", render, "device")
	gpu := GPU{
		Vendor: AMD,
		PCI:    fmt.Sprintf("%04x:%02x:%02x.%x", properties["domain"], location>>8&0xff, location>>3&0x1f, location&7),
		Chip:   gfxName(version/10000, version/100%100, version%100),
		Total:  readNumber(device, "mem_info_vram_total"),
		Driver: cmp.Or(readText(rooted("sys/module/amdgpu/version")), "Linux "+kernelRelease()),
	}
	gpu.Name = cmp.Or(child.Quote(readText(device, "product_name")), "AMD "+gpu.Chip)
	gpu.Free = max(gpu.Total-readNumber(device, "mem_info_vram_used"), 0)
	gpu.Target = gpu.Chip
	if override := cmp.Or(os.Getenv(fmt.Sprint("HSA_OVERRIDE_GFX_VERSION_", id)), os.Getenv("HSA_OVERRIDE_GFX_VERSION")); override != "" {
		gpu.Target = parseOverride(override)
	}

	fused, answered := askKernelIfFused(rooted("dev/dri", render))
	if !answered {
		// Video memory that no vendor made, and that is small beside the system
		// memory that the GPU may map, is the firmware's carve-out.
		fused = !exists(filepath.Join(device, "mem_info_vram_vendor")) && !exists(filepath.Join(device, "board_info")) &&
			gpu.Total > 0 && gpu.Total <= 4<<30 && readNumber(device, "mem_info_gtt_total") >= 4*gpu.Total
	}
	gpu.Integrated = fused || slices.Contains(apus, gpu.Chip) || properties["cpu_cores_count"] > 0
	// A node that has CPU cores too, as an MI300A does, calls all the system's memory its own.
	if gpu.Integrated && properties["cpu_cores_count"] == 0 {
		gpu.CarveOut = gpu.Total
	}
	return node{gpu, fmt.Sprintf("gpu-%016x", properties["unique_id"])}
}

func renderNode(minor uint64) string { return fmt.Sprint("renderD", minor) }

func gfxName(major, minor, step uint64) string { return fmt.Sprintf("gfx%d%x%x", major, minor, step) }

// parseOverride returns the target that a version such as 9.0.12 names, or "".
func parseOverride(version string) string {
	match := regexp.MustCompile(`^\s*(\d\d?)\.(\d\d?)\.(\d\d?)\s*$`).FindStringSubmatch(version)
	if match == nil {
		return ""
	}
	var parts [3]uint64
	for i := range parts {
		parts[i], _ = strconv.ParseUint(match[i+1], 10, 64)
	}
	return gfxName(parts[0], parts[1], parts[2])
}

func noPermission(deviceFile string) string {
	return "no permission to open " + deviceFile + "; join the group that owns it (usually: sudo usermod -aG render,video $USER) and log in again"
}

// accessProblem says why this process cannot open the GPU's device files.
func accessProblem(renderMinor uint64) string {
	for _, name := range []string{"/dev/kfd", "/dev/dri/" + renderNode(renderMinor)} {
		err := checkAccess(rooted(name))
		switch {
		case errors.Is(err, fs.ErrPermission):
			return noPermission(name)
		case errors.Is(err, fs.ErrNotExist):
			// A made-up or replayed tree need not have render nodes at all.
			if name != "/dev/kfd" && os.Getenv("MKBUNDLE_SYSROOT") != "" && !exists(rooted("dev/dri")) {
				continue
			}
			return name + " is missing; in a container, add --device /dev/kfd --device /dev/dri"
		case err != nil:
			return fmt.Sprintf("cannot open %s: %v", name, err)
		}
	}
	return ""
}
