package detect

import (
	"os"
	"path/filepath"
)

// ListDriverless returns the GPUs on the PCI bus that the vendor's driver has not
// claimed. It reads a file for every device, which can take milliseconds.
func ListDriverless() []GPU {
	const displayClass = 0x03
	folder := rooted("sys/bus/pci/devices")
	entries, _ := os.ReadDir(folder) // no bus, no GPUs
	var gpus []GPU
	for _, entry := range entries {
		device := filepath.Join(folder, entry.Name())
		if readNumber(device, "class")>>16 != displayClass {
			continue
		}
		link, _ := os.Readlink(filepath.Join(device, "driver"))
		switch vendor, bound := readNumber(device, "vendor"), filepath.Base(link); {
		case vendor == 0x10de && bound != "nvidia":
			gpus = append(gpus, GPU{Vendor: NVIDIA, Name: "NVIDIA GPU", PCI: entry.Name(),
				Problem: "NVIDIA's own driver is not loaded for it; install that driver and restart"})
		case vendor == 0x1002 && (bound != "amdgpu" || !exists(rooted("sys/class/kfd"))):
			gpus = append(gpus, GPU{Vendor: AMD, Name: "AMD GPU", PCI: entry.Name(),
				Problem: "the amdgpu driver is not loaded for it, or lacks compute support (CONFIG_HSA_AMD)"})
		}
	}
	return gpus
}
