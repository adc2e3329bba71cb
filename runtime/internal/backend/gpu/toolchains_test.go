//go:build full

package gpu

import (
	"bytes"
	"cmp"
	"errors"
	goflag "flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/kernels"
)

// These tests run the vendors' own compilers, which .ci/install/gpu-compilers.sh installs.

var everyType = goflag.Bool("every-type", false, "build all weight types for each target, which takes three times as long")

// shareOfTypes deals the weight types to some builds, which between them have all.
func shareOfTypes(build, builds int) (names []string) {
	for i, t := range quant.Types() {
		if hasFormat(t) && (i%builds == build || *everyType) {
			names = append(names, t.String())
		}
	}
	return names
}

func toolkit(name string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("MKBUNDLE_TOOLS"), filepath.Join(home, ".cache", "mkbundle-ci")), name)
}

func sources(t *testing.T) string {
	folder := t.TempDir()
	if err := os.CopyFS(folder, kernels.Sources()); err != nil {
		t.Fatal(err)
	}
	return folder
}

// loads checks that a real library can be opened. Without a GPU, asking for
// one must be an error of the vendor's.
func loads(t *testing.T, file, backend string) {
	d := must(driver.OpenLibrary(file))(t)
	if d.Backend() != backend || d.Emulated() {
		t.Errorf("the library is for %s, emulated: %v", d.Backend(), d.Emulated())
	}
	if _, err := d.Devices(); err != nil {
		if failure, ok := errors.AsType[*driver.Error](err); !ok || failure.Text == "" {
			t.Errorf("listing devices: %v", err)
		}
	}
}

func TestNvccBuildsWithoutSpills(t *testing.T) {
	usage := regexp.MustCompile(`Function properties for (\w+)\s+(\d+) bytes stack frame`)
	for version, targets := range map[string][]string{
		"cuda12": {"sm_61", "sm_75", "sm_86", "sm_90"},
		"cuda13": {"sm_75", "sm_86", "sm_90", "sm_120"},
	} {
		for i, target := range targets {
			t.Run(version+"/"+target, func(t *testing.T) {
				t.Parallel()
				args := append(kernels.Args(target, shareOfTypes(i, len(targets))), "-Xptxas", "-v", "--Werror", "all-warnings")
				file, output := compile(t, sources(t), filepath.Join(toolkit(version), "bin", "nvcc"), args)
				functions := usage.FindAllStringSubmatch(output, -1)
				if len(functions) != int(kernelCount) {
					t.Errorf("there are %d functions, want only the %d kernels:\n%s", len(functions), kernelCount, output)
				}
				for _, f := range functions {
					if f[2] != "0" {
						t.Errorf("%s keeps %s bytes in local memory", f[1], f[2])
					}
				}
				loads(t, file, "cuda")
			})
		}
	}
}

// usesNoScratch reads a code object's notes. They are MessagePack, in which a
// small number is the one byte after its key.
func usesNoScratch(t *testing.T, file string) {
	for _, key := range []string{".private_segment_fixed_size", ".vgpr_spill_count"} {
		values := bytes.Split(must(os.ReadFile(file))(t), append([]byte{0xa0 + byte(len(key))}, key...))[1:]
		if len(values) != int(kernelCount) {
			t.Errorf("%d kernels have a %s, want %d", len(values), key, kernelCount)
		}
		for _, value := range values {
			if value[0] != 0 {
				t.Errorf("%s is not zero near %s", key, regexp.MustCompile(`\w+\.kd`).Find(value))
			}
		}
	}
}

func TestHipccBuildsWithoutSpills(t *testing.T) {
	targets := []string{"gfx900", "gfx90c", "gfx90a", "gfx1030"}
	for i, target := range targets {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			file, _ := compile(t, sources(t), "hipcc", kernels.Args(target, shareOfTypes(i, len(targets))))
			usesNoScratch(t, file)
			loads(t, file, "hip")
		})
	}
}

// This ROCm needs a newer C library than the tests run on, so its libraries are not loaded.
func TestCurrentHipccBuildsWithoutSpills(t *testing.T) {
	targets := []string{"gfx900", "gfx942", "gfx1103", "gfx1151", "gfx1201"}
	for i, target := range targets {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			file, _ := compile(t, sources(t), filepath.Join(toolkit("rocm"), "bin", "hipcc"), kernels.Args(target, shareOfTypes(i, len(targets))))
			usesNoScratch(t, file)
		})
	}
}

// Nothing else compares the arguments as Go lays them out with what nvcc expects.
func TestArgumentsMatchRealPTX(t *testing.T) {
	t.Parallel()
	args := append(kernels.Args("compute_90", []string{"Q4_K", "Q2_K", "NVFP4"}), "-DALWAYS_WANTED_TYPES")
	file, _ := compile(t, sources(t), filepath.Join(toolkit("cuda12"), "bin", "nvcc"), args)
	ptx := string(must(os.ReadFile(file))(t))
	entries := strings.Split(ptx, ".entry ")[1:]
	if len(entries) != int(kernelCount) {
		t.Errorf("there are %d entries, want %d", len(entries), kernelCount)
	}
	for _, k := range kernelTable {
		argument := reflect.TypeOf(k.argument).Elem()
		want := fmt.Sprintf("%s(\n\t.param .align %d .b8 %[1]s_param_0[%[3]d]\n)", k.name, argument.Align(), argument.Size())
		i := slices.IndexFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, want) })
		if i < 0 {
			t.Errorf("no entry starts with %q", want)
		} else if !strings.Contains(entries[i], "griddepcontrol.wait") {
			t.Errorf("%s does not wait for the kernel before it", k.name)
		}
	}
	// A load that the compiler took for constant could move across that wait. Only codebooks may.
	if n := strings.Count(ptx, "ld.global.nc"); n > 0 {
		t.Errorf("%d loads are taken for constant", n)
	}

	t.Run("KeepTypes", func(t *testing.T) {
		dotProducts := func(types ...quant.Type) int {
			if err := os.WriteFile(file, driver.KeepTypes([]byte(ptx), types), 0o600); err != nil {
				t.Fatal(err)
			}
			return strings.Count(assembled(t, "cuda12", file, "multiply_vectors_1"), "IDP.4A")
		}
		none, first, second, both := dotProducts(), dotProducts(quant.Q4_K), dotProducts(quant.NVFP4), dotProducts(quant.Q4_K, quant.NVFP4)
		if none != 0 || first == 0 || second == 0 || both != first+second {
			t.Errorf("the dot products are %d for no type, %d and %d for one, and %d for both", none, first, second, both)
		}
	})
}

// assembled returns the listing of some kernels of a file of PTX, for sm_90.
func assembled(t *testing.T, version, file string, entries ...string) string {
	cubin, _ := compile(t, "", filepath.Join(toolkit(version), "bin", "ptxas"), []string{"-arch=sm_90", "--entry", strings.Join(entries, ","), file})
	return string(must(exec.Command(filepath.Join(toolkit("nvdisasm"), "bin", "nvdisasm"), "-c", cubin).Output())(t))
}

// Products ask for weights before they wait for the previous kernel. The assembler
// has a scheduler of its own, so only its output shows that they still do.
func TestWeightLoadsStayAheadOfTheWait(t *testing.T) {
	// A product's first loads of these widths, in PTX and assembled, are of the weights' codes.
	wide := [2]string{`ld\.global\S*\.v4\.u32`, `LDG\S*\.128`}
	for name, load := range map[string][2]string{"Q4_K": wide, "Q6_K": wide, "IQ2_XS": {`ld\.global\.(v2\.u32|u64)`, `LDG\.E\.64`}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file, _ := compile(t, sources(t), filepath.Join(toolkit("cuda12"), "bin", "nvcc"), kernels.Args("compute_90", []string{name}))
			want := earlyLoads(string(must(os.ReadFile(file))(t)), ".entry ", load[0], "griddepcontrol.wait")
			if want["multiply_vectors_1"] < 4 || want["multiply_vectors_8"] < 2 {
				t.Fatalf("in the PTX, the early loads are %v", want)
			}
			// The second stands for a recent driver's.
			for _, version := range []string{"cuda12", "cuda13"} {
				code := assembled(t, version, file, slices.Sorted(maps.Keys(want))...)
				if got := earlyLoads(code, "\n.text.", load[1], "ACQBULK"); !maps.Equal(got, want) {
					t.Errorf("%s assembles early loads %v, want %v", version, got, want)
				}
			}
		})
	}
}

// earlyLoads counts each product kernel's loads from the first one to the next
// wait. A kernel's name follows start.
func earlyLoads(code, start, load, wait string) map[string]int {
	counts, loads := map[string]int{}, regexp.MustCompile(load)
	for _, body := range strings.Split(code, start)[1:] {
		name, first := regexp.MustCompile(`^multiply_\w+`).FindString(body), loads.FindStringIndex(body)
		if name == "" || first == nil {
			continue
		}
		if early, _, waits := strings.Cut(body[first[0]:], wait); waits {
			counts[name] = len(loads.FindAllString(early, -1))
		}
	}
	return counts
}

// The stand-in libcuda checks internal/gpu/driver, and NVIDIA's header checks the stand-in.
func TestStandInMatchesRealHeader(t *testing.T) {
	include := filepath.Join(toolkit("cuda12"), "targets", "x86_64-linux", "include")
	command := exec.Command("g++", "-x", "c++", "-std=c++17", "-fsyntax-only", "-DVENDOR_HEADER", "-I", include, "emu/libcuda.cu")
	command.Dir = install(t).Kernels
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
