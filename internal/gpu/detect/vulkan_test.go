//go:build linux

package detect

import (
	"testing"

	"mkbundle/internal/testkit/sysroot"
)

// A wrong yes costs every start a restart and a child process.
func TestMayHaveVulkan(t *testing.T) {
	const node, vendor, manifest = "dev/dri/renderD128", "sys/class/drm/renderD128/device/vendor", "usr/share/vulkan/icd.d/intel_icd.json"
	for name, c := range map[string]struct {
		files map[string]string
		want  bool
	}{
		"nothing":                  {nil, false},
		"Mesa without a GPU":       {map[string]string{manifest: "", "dev/dri/card0": ""}, false},
		"a GPU without a driver":   {map[string]string{node: "", vendor: "0x8086\n"}, false},
		"a virtual machine":        {map[string]string{node: "", vendor: "0x1af4\n", manifest: ""}, false},
		"Intel with Mesa":          {map[string]string{node: "", vendor: "0x8086\n", manifest: ""}, true},
		"a GPU on no PCI bus":      {map[string]string{node: "", manifest: ""}, true},
		"NVIDIA in a container":    {map[string]string{"dev/nvidiactl": "", "etc/vulkan/icd.d/nvidia_icd.json": ""}, true},
		"drivers in XDG_DATA_DIRS": {map[string]string{node: "", "opt/share/vulkan/icd.d/radeon_icd.json": ""}, true},
	} {
		root := t.TempDir()
		for variable, value := range map[string]string{
			"MKBUNDLE_SYSROOT": root, "XDG_DATA_DIRS": "/opt/share", "VK_DRIVER_FILES": "", "VK_ICD_FILENAMES": "", "VK_ADD_DRIVER_FILES": "",
		} {
			t.Setenv(variable, value)
		}
		if err := sysroot.WriteFiles(root, c.files); err != nil {
			t.Fatal(err)
		}
		if got := MayHaveVulkan(); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
