package detect

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"mkbundle/internal/testkit/sysroot"
)

var (
	rx6800 = sysroot.GPU{Version: 100300, VRAM: 16 << 30, GTT: 16 << 30, Card: true}
	mi210  = sysroot.GPU{Version: 90010, VRAM: 64 << 30, GTT: 256 << 30}
)

// machine makes up a machine with an environment that says nothing of GPUs.
func machine(t *testing.T, gpus ...sysroot.GPU) string {
	root := t.TempDir()
	if len(gpus) > 0 {
		must(t, sysroot.Write(root, gpus...))
	}
	t.Setenv("MKBUNDLE_SYSROOT", root)
	for _, name := range strings.Fields("ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL HSA_OVERRIDE_GFX_VERSION LD_LIBRARY_PATH") {
		t.Setenv(name, "")
		must(t, os.Unsetenv(name))
	}
	return root
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNoGPU(t *testing.T) {
	machine(t)
	if ListAMD() != nil || ListDriverless() != nil || MayHaveNVIDIA() {
		t.Error("found a GPU in an empty tree")
	}
}

func TestRyzen5600G(t *testing.T) {
	root := machine(t, sysroot.Ryzen5600G)
	must(t, sysroot.WriteFiles(root, map[string]string{"sys/module/amdgpu/version": "6.8.5\n"}))
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "9.0.0")
	want := []GPU{{
		Vendor: AMD, Name: "AMD gfx90c", PCI: "0000:01:00.0", Target: "gfx900", Chip: "gfx90c",
		Integrated: true, Total: 512 << 20, Free: 448 << 20, CarveOut: 512 << 20, Driver: "6.8.5",
	}}
	if got := ListAMD(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestIntegrated(t *testing.T) {
	for name, test := range map[string]struct {
		gpu  sysroot.GPU
		want bool
	}{
		"a card":                     {rx6800, false},
		"an accelerator":             {mi210, false},
		"a small card with much RAM": {sysroot.GPU{Version: 100304, VRAM: 4 << 30, GTT: 32 << 30, Card: true}, false},
		"a large carve-out":          {sysroot.GPU{Version: 110501, VRAM: 96 << 30, GTT: 16 << 30}, true},
		"a processor of the future":  {sysroot.GPU{Version: 130001, VRAM: 2 << 30, GTT: 16 << 30}, true},
	} {
		machine(t, test.gpu)
		if got := ListAMD()[0].Integrated; got != test.want {
			t.Errorf("%s: integrated is %v", name, got)
		}
	}
}

func TestVariables(t *testing.T) {
	for environment, want := range map[string]string{
		"":                           "gfx90c gfx1030 gfx90a",
		"HIP_VISIBLE_DEVICES=2,1":    "gfx90a gfx1030 hidden",
		"CUDA_VISIBLE_DEVICES=1":     "gfx1030 hidden hidden",
		"CUDA_VISIBLE_DEVICES=":      "hidden hidden hidden",
		"GPU_DEVICE_ORDINAL=0,0,7,1": "gfx90c hidden hidden",
		"HIP_VISIBLE_DEVICES=-1":     "hidden hidden hidden",
		"ROCR_VISIBLE_DEVICES=GPU-000000000000ABC2":                         "gfx90a hidden hidden",
		"HIP_VISIBLE_DEVICES=0 CUDA_VISIBLE_DEVICES=1":                      "gfx90c hidden hidden",
		"ROCR_VISIBLE_DEVICES=1,2 HIP_VISIBLE_DEVICES=1":                    "gfx90a hidden hidden",
		"HSA_OVERRIDE_GFX_VERSION=11.0.1":                                   "gfx1101 gfx1101 gfx1101",
		"HSA_OVERRIDE_GFX_VERSION_1=9.0.0":                                  "gfx900 gfx1030 gfx90a",
		"HSA_OVERRIDE_GFX_VERSION=9.0.12 HSA_OVERRIDE_GFX_VERSION_2=10.3.0": "gfx90c gfx1030 gfx90c",
		"HSA_OVERRIDE_GFX_VERSION=gfx900":                                   "problem problem problem",
	} {
		t.Run(environment, func(t *testing.T) {
			machine(t, sysroot.Ryzen5600G, rx6800, mi210)
			for _, setting := range strings.Fields(environment) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			var got []string
			for _, gpu := range ListAMD() {
				switch {
				case gpu.Hidden:
					got = append(got, "hidden")
				case gpu.Problem != "":
					got = append(got, "problem")
				default:
					got = append(got, gpu.Target)
				}
			}
			if strings.Join(got, " ") != want {
				t.Errorf("got %v, want %s", got, want)
			}
		})
	}
}

func TestNodesAreInNumericOrder(t *testing.T) {
	machine(t, rx6800, rx6800, rx6800, rx6800, rx6800, rx6800, rx6800, rx6800, rx6800, rx6800, mi210)
	if last := ListAMD()[10]; last.Chip != "gfx90a" || last.PCI != "0000:0b:00.0" {
		t.Errorf("the last GPU is %+v", last)
	}
}

func TestMissingDeviceFiles(t *testing.T) {
	root := machine(t, sysroot.Ryzen5600G, rx6800)
	// A container that was given only the second GPU knows it as number 0.
	must(t, os.Remove(filepath.Join(root, "dev/dri/renderD128")))
	t.Setenv("HIP_VISIBLE_DEVICES", "0")
	if got := ListAMD(); got[0].Chip != "gfx1030" || got[0].Problem != "" || !strings.Contains(got[1].Problem, "renderD128 is missing") {
		t.Errorf("got %+v", got)
	}
	must(t, os.Remove(filepath.Join(root, "dev/kfd")))
	if got := ListAMD()[1].Problem; !strings.Contains(got, "--device /dev/kfd") {
		t.Errorf("the problem is %q", got)
	}
}

func TestSignsOfNVIDIA(t *testing.T) {
	for _, sign := range []string{"dev/nvidiactl", "etc/nv_tegra_release", "usr/lib/wsl/lib/libcuda.so.1", "own/libcuda.so.1"} {
		root := machine(t)
		t.Setenv("LD_LIBRARY_PATH", filepath.Join(root, "own"))
		must(t, sysroot.WriteFiles(root, map[string]string{sign: ""}))
		if !MayHaveNVIDIA() {
			t.Errorf("%s was overlooked", sign)
		}
	}
}

func TestDriverless(t *testing.T) {
	root := machine(t)
	for i, device := range [][3]string{
		{"0x10de", "0x030000", "nouveau"}, {"0x10de", "0x030200", "nvidia"}, {"0x10de", "0x040300", "snd_hda_intel"},
		{"0x1002", "0x030000", "radeon"}, {"0x8086", "0x030000", "i915"},
	} {
		folder := filepath.Join(root, fmt.Sprintf("sys/bus/pci/devices/0000:0%d:00.0", i))
		must(t, sysroot.WriteFiles(folder, map[string]string{"vendor": device[0] + "\n", "class": device[1] + "\n"}))
		must(t, os.Symlink("../../drivers/"+device[2], filepath.Join(folder, "driver")))
	}
	got := ListDriverless()
	if len(got) != 2 || got[0].PCI != "0000:00:00.0" || got[1].Vendor != AMD {
		t.Errorf("got %+v", got)
	}
}
