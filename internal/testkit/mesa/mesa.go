// Package mesa gives tests the Vulkan drivers that .ci/install/vulkan.sh installs.
package mesa

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Installed returns a file under the folder of CI's tools.
func Installed(t testing.TB, path string) string {
	t.Helper()
	path = filepath.Join(cmp.Or(os.Getenv("MKBUNDLE_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache", "mkbundle-ci")), path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; .ci/run installs it", err)
	}
	return path
}

// Lavapipe returns the variables that make Mesa's software driver the only one. The
// tests share a cache of its compiled shaders.
func Lavapipe(t testing.TB) []string {
	t.Helper()
	return []string{
		"LD_LIBRARY_PATH=" + Installed(t, "vulkan/lib"),
		"VK_DRIVER_FILES=" + Installed(t, "vulkan/share/vulkan/icd.d/lvp_icd.x86_64.json"),
		"MESA_SHADER_CACHE_DIR=" + filepath.Join(Installed(t, "vulkan"), "shader-cache"),
		"VK_LOADER_LAYERS_DISABLE=~implicit~",
	}
}

// Subgroups returns the variables, to follow Lavapipe's, for subgroups of 4, 8 or 16. With
// 16 they choose lavapipe 25, since the compiler of 26 overruns its stack at that width.
func Subgroups(t testing.TB, size int) []string {
	t.Helper()
	env := []string{fmt.Sprint("LP_NATIVE_VECTOR_WIDTH=", 32*size)}
	if size == 16 {
		env = append(env, "LD_LIBRARY_PATH="+unpackedLibraries(t), "VK_DRIVER_FILES="+Installed(t, "radv/usr/share/vulkan/icd.d/lvp_icd.json"))
	}
	return env
}

func unpackedLibraries(t testing.TB) string {
	return Installed(t, "radv/usr/lib/x86_64-linux-gnu") + ":" + Installed(t, "vulkan/lib")
}

// Unoptimized halves the time that lavapipe takes to compile a shader, and slows the shader down.
const Unoptimized = "GALLIVM_PERF=nopt"

// Validation returns the variables that turn the validation layers on, with their
// checks of synchronization. They print what they find to standard output.
func Validation(t testing.TB) []string {
	t.Helper()
	return []string{
		"VK_LAYER_PATH=" + Installed(t, "vulkan/share/vulkan/explicit_layer.d"), "VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation",
		"VK_LAYER_VALIDATE_SYNC=1", "VK_LAYER_REPORT_FLAGS=error,warn",
	}
}

// RADV returns the variables that make Mesa's AMD driver the only one. It needs more
// to be told of a GPU, such as RADV_FORCE_FAMILY.
func RADV(t testing.TB) []string {
	t.Helper()
	return []string{
		"LD_LIBRARY_PATH=" + unpackedLibraries(t),
		"VK_DRIVER_FILES=" + Installed(t, "radv/usr/share/vulkan/icd.d/radeon_icd.json"),
		"MESA_SHADER_CACHE_DISABLE=true", "VK_LOADER_LAYERS_DISABLE=~implicit~",
	}
}

// Inside reports whether the test should go on. A driver reads its variables once in a
// process, so at first Inside runs the test in a new one that has them, and returns false.
// Any finding of the validation layers fails the test.
func Inside(t *testing.T, env ...string) bool {
	t.Helper()
	const variable = "MESA_TEST"
	if os.Getenv(variable) != "" {
		return true
	}
	var pattern []string
	for name := range strings.SplitSeq(t.Name(), "/") {
		pattern = append(pattern, "^"+regexp.QuoteMeta(name)+"$")
	}
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", strings.Join(pattern, "/"))
	command.Env = append(append(os.Environ(), env...), variable+"=1")
	output, err := command.CombinedOutput()
	text := string(output)
	if err != nil || strings.Contains(text, "Validation ") || !strings.Contains(text, "--- PASS: "+t.Name()+" ") {
		t.Errorf("%v\n%s", err, regexp.MustCompile(`(?m)^(=== |\s*--- PASS).*\n`).ReplaceAllString(text, ""))
	} else {
		t.Log(text)
	}
	return false
}
