package harness

import (
	"slices"
	"strings"
)

// withoutGPUs hides the machine's own GPUs and toolkits from a program, unless
// its test has made up a machine.
func withoutGPUs(env []string) []string {
	const root = "MKBUNDLE_SYSROOT="
	if slices.ContainsFunc(env, func(setting string) bool { return strings.HasPrefix(setting, root) }) {
		return env
	}
	// A libcuda on LD_LIBRARY_PATH is found whatever the root.
	return append(slices.Clone(env), root+Shared("empty-root"), "CUDA_VISIBLE_DEVICES=-1")
}
