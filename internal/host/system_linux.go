package host

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// A system reads Linux's /proc and /sys. What is missing there sets no limit.
type system struct{ root fs.FS }

func (s system) read(name ...string) string {
	data, _ := fs.ReadFile(s.root, path.Join(name...))
	return strings.TrimSpace(string(data))
}

// number parses a positive count, and returns zero for anything else, such as "max" and "-1".
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return max(n, 0)
}

// field returns the number after a word that starts a line.
func field(text, word string) int64 {
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) > 1 && f[0] == word {
			return number(f[1])
		}
	}
	return 0
}

// cgroups lists the folders that limit the process: its own group and each parent, in cgroup v2
// and under the named v1 controller.
func (s system) cgroups(controller string) []string {
	var folders []string
	for line := range strings.Lines(s.read("proc/self/cgroup")) {
		f := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(f) < 3 || f[1] != "" && !strings.Contains(","+f[1]+",", ","+controller+",") {
			continue
		}
		for group := path.Clean("/" + f[2]); ; group = path.Dir(group) {
			folders = append(folders, path.Join("sys/fs/cgroup", f[1], group))
			if group == "/" {
				break
			}
		}
	}
	return folders
}

func (s system) physicalCores(processors []int) int {
	physical := make(map[string]bool)
	for _, cpu := range processors {
		siblings := s.read(fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		if siblings == "" {
			siblings = strconv.Itoa(cpu)
		}
		physical[siblings] = true
	}
	return len(physical)
}

func (s system) cores(allowed []int) int {
	n := s.physicalCores(allowed)
	for _, group := range s.cgroups("cpu") {
		quota, period, isV2 := strings.Cut(s.read(group, "cpu.max"), " ")
		if !isV2 {
			quota, period = s.read(group, "cpu.cfs_quota_us"), s.read(group, "cpu.cfs_period_us")
		}
		if q, p := number(quota), number(period); q > 0 && p > 0 {
			n = min(n, int((q+p-1)/p))
		}
	}
	return n
}

func (s system) availableMemory() int64 {
	available := field(s.read("proc/meminfo"), "MemAvailable:") << 10
	for _, group := range s.cgroups("memory") {
		// File pages can be dropped, so only anonymous memory and tmpfs count against a limit.
		// Beyond memory.high a process is not killed, but it is slowed to a crawl.
		stat := s.read(group, "memory.stat")
		used := max(field(stat, "anon")+field(stat, "shmem"), field(stat, "total_rss")+field(stat, "total_shmem"))
		for _, name := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
			if limit := number(s.read(group, name)); limit > 0 {
				available = min(cmp.Or(available, limit), max(1, limit-used))
			}
		}
	}
	return available
}
