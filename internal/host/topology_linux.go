package host

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// among keeps the processors that a list such as "0-3,8" names.
func among(processors []int, list string) []int {
	return slices.DeleteFunc(slices.Clone(processors), func(cpu int) bool {
		return !slices.ContainsFunc(strings.Split(list, ","), func(run string) bool {
			first, last, _ := strings.Cut(run, "-")
			return run != "" && number(first) <= int64(cpu) && int64(cpu) <= max(number(first), number(last))
		})
	})
}

func (s system) topology(allowed []int) (t Topology) {
	lists, _ := fs.Glob(s.root, "sys/devices/system/node/node[0-9]*/cpulist")
	for _, list := range lists {
		if node := among(allowed, s.read(list)); len(node) > 0 && len(node) < len(allowed) {
			t.Nodes, t.NodeCores = append(t.Nodes, node), max(t.NodeCores, s.physicalCores(node))
		}
	}
	if fast := s.fastProcessors(allowed); len(fast) < len(allowed) {
		t.FastCores = s.physicalCores(fast)
	}
	return t
}

// fastProcessors takes Intel's list, or else leaves out those with under half of the greatest capacity, as Arm's little cores have.
func (s system) fastProcessors(allowed []int) []int {
	if list := s.read("sys/devices/cpu_core/cpus"); list != "" {
		return among(allowed, list)
	}
	capacities, greatest := map[int]int64{}, int64(0)
	for _, cpu := range allowed {
		capacities[cpu] = number(s.read(fmt.Sprintf("sys/devices/system/cpu/cpu%d/cpu_capacity", cpu)))
		greatest = max(greatest, capacities[cpu])
	}
	return slices.DeleteFunc(slices.Clone(allowed), func(cpu int) bool { return 2*capacities[cpu] < greatest })
}
