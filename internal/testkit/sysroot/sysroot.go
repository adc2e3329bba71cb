// Package sysroot makes up the /sys and /dev trees of machines with AMD GPUs, for
// tests to name in MKBUNDLE_SYSROOT.
package sysroot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A GPU is what the kernel says about one device.
type GPU struct {
	// Version is gfx_target_version: 90012 for gfx90c.
	Version int
	// VRAM, Used and GTT are in bytes.
	VRAM, Used, GTT int64
	// Card adds the file that only a board with its own memory chips has.
	Card bool
}

// Ryzen5600G is that processor's GPU, with the firmware's usual carve-out.
var Ryzen5600G = GPU{Version: 90012, VRAM: 512 << 20, Used: 64 << 20, GTT: 8 << 30}

// Write fills root. GPU i is topology node i+1, after the CPU. It has the PCI
// address 0000:0(i+1):00.0, the render node 128+i and the unique ID 0xabc0+i.
func Write(root string, gpus ...GPU) error {
	const nodes = "sys/class/kfd/kfd/topology/nodes"
	files := map[string]string{
		"dev/kfd":               "",
		nodes + "/0/properties": "cpu_cores_count 12\nsimd_count 0\ngfx_target_version 0\ndrm_render_minor 0\n",
	}
	for i, gpu := range gpus {
		render := fmt.Sprint("renderD", 128+i)
		device := "sys/class/drm/" + render + "/device/"
		files[fmt.Sprintf("%s/%d/properties", nodes, i+1)] = fmt.Sprintf(
			"cpu_cores_count 0\nsimd_count 28\ngfx_target_version %d\nvendor_id 4098\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id %d\n",
			gpu.Version, (i+1)<<8, 128+i, 0xabc0+i)
		files["dev/dri/"+render] = ""
		files[device+"mem_info_vram_total"] = fmt.Sprintln(gpu.VRAM)
		files[device+"mem_info_vram_used"] = fmt.Sprintln(gpu.Used)
		files[device+"mem_info_gtt_total"] = fmt.Sprintln(gpu.GTT)
		if gpu.Card {
			files[device+"mem_info_vram_vendor"] = "samsung\n"
		}
	}
	return WriteFiles(root, files)
}

// WriteMemory says how many bytes the system has available.
func WriteMemory(root string, bytes int64) error {
	return WriteFiles(root, map[string]string{"proc/meminfo": fmt.Sprintf("MemAvailable: %d kB\n", bytes>>10)})
}

// WriteFiles writes each text to its path under root.
func WriteFiles(root string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			return err
		}
	}
	return nil
}
