package e2e

import (
	"regexp"
	"slices"
	"strconv"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
)

// residentKiB returns the memory of a process: its own, and that of the files that it has mapped.
func residentKiB(t *testing.T, pid int) int {
	t.Helper()
	kib, err := strconv.Atoi(regexp.MustCompile(`(?m)^Rss: +(\d+)`).FindStringSubmatch(procFile(t, pid, "smaps_rollup"))[1])
	must(t, err)
	return kib
}

func TestUnusedModelsTakeNoMemory(t *testing.T) {
	t.Parallel()
	const largeKiB = 32 << 10
	talk, large := "talk="+harness.Model(t, testmodel.Options{Width: 64}), harness.Model(t, testmodel.Options{Layers: 14})
	single := harness.Serve(t, harness.Pack(t, talk, "--no-ptx"), "-n", "2")
	three := harness.Serve(t, harness.Pack(t, talk, "b="+large, "c="+large, "--no-ptx"), "-n", "2", "--models-max", "1")
	result(t, single, "/completion", "talk")
	more := func(model string) int {
		result(t, three, "/completion", model)
		return residentKiB(t, three.Pid) - residentKiB(t, single.Pid)
	}
	if unused, used, left := more("talk"), more("b"), more("talk"); unused > largeKiB/4 || used < largeKiB*3/4 || left > largeKiB/3 {
		t.Errorf("beyond a single model it took %d KiB, with a large one %d KiB, and after that had left %d KiB", unused, used, left)
	}
}

func TestAFolderIsServedInConfinement(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	place(t, folder, "a.bin", harness.Bundle(t, testmodel.Options{Width: 64}, "--unsecure", "-n", "2"))
	s := harness.Serve(t, harness.Mkbundle(t), "--server", "--models-dir", folder, "-v")
	result(t, s, "/completion", "a")
	free := harness.Serve(t, harness.Mkbundle(t), "--server", "--models-dir", folder, "--unsecure")
	if got := filters(t, s.Pid); len(got) != 1 || slices.Equal(got, filters(t, free.Pid)) {
		t.Errorf("its threads have %v filters", got)
	}
}
