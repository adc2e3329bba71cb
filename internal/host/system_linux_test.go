package host

import (
	"maps"
	"testing"
	"testing/fstest"
)

func TestSystem(t *testing.T) {
	machine := map[string]string{
		"proc/meminfo": "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n",
		"sys/devices/system/cpu/cpu0/topology/thread_siblings_list": "0,3\n",
		"sys/devices/system/cpu/cpu1/topology/thread_siblings_list": "1,4\n",
		"sys/devices/system/cpu/cpu2/topology/thread_siblings_list": "2,5\n",
		"sys/devices/system/cpu/cpu3/topology/thread_siblings_list": "0,3\n",
	}
	for _, c := range []struct {
		name    string
		files   map[string]string
		allowed []int
		cores   int
		memory  int64
	}{
		{"hyperthreads count once", nil, []int{0, 1, 2, 3}, 3, 8000 << 10},
		{"affinity", nil, []int{0, 3}, 1, 8000 << 10},
		{"no topology", nil, []int{8, 9}, 2, 8000 << 10},
		{"cgroup v2, limited by a parent", map[string]string{
			"proc/self/cgroup":             "0::/a/b\n",
			"sys/fs/cgroup/a/b/cpu.max":    "max 100000\n",
			"sys/fs/cgroup/a/b/memory.max": "max\n",
			"sys/fs/cgroup/a/cpu.max":      "150000 100000\n",
			"sys/fs/cgroup/a/memory.max":   "5000\n",
			"sys/fs/cgroup/a/memory.stat":  "anon 1000\nfile 3000\n",
		}, []int{0, 1, 2}, 2, 4000},
		{"memory.high, and files in tmpfs", map[string]string{
			"proc/self/cgroup":          "0::/\n",
			"sys/fs/cgroup/memory.max":  "9000\n",
			"sys/fs/cgroup/memory.high": "6000\n",
			"sys/fs/cgroup/memory.stat": "anon 1000\nfile 3000\nshmem 2000\n",
		}, []int{0}, 1, 3000},
		{"cgroup v1 in a container", map[string]string{
			"proc/self/cgroup":                            "3:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":  "7000\n",
			"sys/fs/cgroup/memory/memory.stat":            "shmem 100\ntotal_rss 200\ntotal_shmem 300\n",
		}, []int{0, 1, 2}, 1, 6500},
	} {
		files := maps.Clone(machine)
		maps.Copy(files, c.files)
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		s := system{root}
		if cores, memory := s.cores(c.allowed), s.availableMemory(); cores != c.cores || memory != c.memory {
			t.Errorf("%s: got %d cores and %d bytes, want %d and %d", c.name, cores, memory, c.cores, c.memory)
		}
	}
}
