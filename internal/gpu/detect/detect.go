// Package detect finds out which GPUs a machine has, without starting any
// vendor's tools.
//
// The environment variable MKBUNDLE_SYSROOT names a folder that stands for the
// root of /sys and /dev, for tests and for replaying another machine.
package detect

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Vendor is a maker of GPUs, as people write its name.
type Vendor string

// The vendors that have an API of their own. Vulkan has others too.
const (
	NVIDIA Vendor = "NVIDIA"
	AMD    Vendor = "AMD"
)

// A GPU describes one device.
type GPU struct {
	Vendor Vendor `json:"vendor"`
	Name   string `json:"name"`
	// PCI is an address such as 0000:01:00.0.
	PCI string `json:"pci"`
	// ID finds it among Vulkan's devices. Software is set for one that is the CPU,
	// and Matrices for one with cooperative matrices that the shaders can use.
	ID       string `json:"id,omitempty"`
	Software bool   `json:"software,omitempty"`
	Matrices bool   `json:"cooperative_matrices,omitempty"`
	// Target is what to compile for, such as sm_86 or gfx900. Chip is what the
	// GPU really is: the two differ under HSA_OVERRIDE_GFX_VERSION.
	Target string `json:"target,omitempty"`
	Chip   string `json:"chip,omitempty"`
	// Integrated GPUs have no memory but the host's.
	Integrated bool `json:"integrated"`
	// Total and Free are bytes of video memory. Free is zero when unknown.
	Total int64 `json:"total_bytes,omitempty"`
	Free  int64 `json:"free_bytes,omitempty"`
	// Driver is the version of the vendor's driver.
	Driver string `json:"driver,omitempty"`
	// CarveOut is the part of the system's memory that the firmware gives an AMD APU for good.
	CarveOut int64 `json:"-"`
	// Ordinal is an AMD GPU's number in ROCR_VISIBLE_DEVICES.
	Ordinal int `json:"-"`
	// Problem says why the GPU cannot be used and what to do, or is empty.
	Problem string `json:"problem,omitempty"`
	// Hidden is set when the problem is that the user has hidden the GPU.
	Hidden bool `json:"hidden,omitempty"`
}

// rooted returns where a path under /sys or /dev is to be found.
func rooted(elements ...string) string {
	return filepath.Join(append([]string{os.Getenv("MKBUNDLE_SYSROOT"), "/"}, elements...)...)
}

// readText returns the content of a small file, or "" if it cannot be read.
func readText(elements ...string) string {
	data, _ := os.ReadFile(filepath.Join(elements...))
	return strings.TrimSpace(string(data))
}

func readNumber(elements ...string) int64 {
	n, _ := strconv.ParseInt(readText(elements...), 0, 64)
	return n
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
