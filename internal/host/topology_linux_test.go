package host

import (
	"reflect"
	"slices"
	"testing"
	"testing/fstest"
)

func TestTopology(t *testing.T) {
	const cpu, node = "sys/devices/system/cpu/cpu", "sys/devices/system/node/node"
	sockets := map[string]string{node + "0/cpulist": "0-1,4\n", node + "1/cpulist": "2,3,5-7\n", node + "2/cpulist": "\n"}
	for name, c := range map[string]struct {
		files   map[string]string
		allowed []int
		want    Topology
	}{
		"one node":            {map[string]string{node + "0/cpulist": "0-3\n"}, []int{0, 1, 2, 3}, Topology{}},
		"two, and bare RAM":   {sockets, []int{0, 1, 2, 3, 4, 5}, Topology{Nodes: [][]int{{0, 1, 4}, {2, 3, 5}}, NodeCores: 3}},
		"kept to one of them": {sockets, []int{2, 3}, Topology{}},
		"Intel's hybrid": {map[string]string{
			"sys/devices/cpu_core/cpus": "0-2\n", cpu + "0/topology/thread_siblings_list": "0-1\n", cpu + "1/topology/thread_siblings_list": "0-1\n",
		}, []int{0, 1, 2, 3, 4}, Topology{FastCores: 2}},
		"big, middle and little": {map[string]string{
			cpu + "0/cpu_capacity": "380\n", cpu + "1/cpu_capacity": "870\n", cpu + "2/cpu_capacity": "1024\n",
		}, []int{0, 1, 2}, Topology{FastCores: 2}},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := (system{root}).topology(c.allowed); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestPinMovesOnlyItsGoroutine(t *testing.T) {
	before, pinned := allowed(), make(chan []int)
	go func() {
		Pin(before[len(before)-1:])
		pinned <- allowed()
	}()
	if got := <-pinned; !slices.Equal(got, before[len(before)-1:]) || !slices.Equal(allowed(), before) {
		t.Errorf("of %v, the goroutine has %v and the test %v", before, got, allowed())
	}
}
