package detect

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// applyVisibility does to the list what AMD's libraries will: the lower one
// filters and orders it, and HIP filters what is left. Hidden GPUs go last.
func applyVisibility(visible []node) []GPU {
	var hidden []GPU
	filter := func(variable string) {
		kept := choose(visible, os.Getenv(variable))
		for _, n := range visible {
			if !slices.Contains(kept, n) {
				n.Problem, n.Hidden = variable+" hides it", true
				hidden = append(hidden, n.GPU)
			}
		}
		visible = kept
	}
	if _, set := os.LookupEnv("ROCR_VISIBLE_DEVICES"); set {
		filter("ROCR_VISIBLE_DEVICES")
	}
	for _, variable := range []string{"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"} {
		// An empty list is the usual way to ask any program for no GPU.
		if _, set := os.LookupEnv(variable); set {
			filter(variable)
			break
		}
	}
	var gpus []GPU
	for _, n := range visible {
		gpus = append(gpus, n.GPU)
	}
	return append(gpus, hidden...)
}

// choose returns the nodes that a list of indices and UUIDs names. The first
// entry that names none, such as -1, ends the list.
func choose(nodes []node, list string) []node {
	var chosen []node
	for entry := range strings.SplitSeq(strings.ToLower(list), ",") {
		entry = strings.TrimSpace(entry)
		index, err := strconv.Atoi(entry)
		if err != nil {
			index = slices.IndexFunc(nodes, func(n node) bool {
				return len(entry) > len("gpu-") && strings.HasPrefix(n.uuid, entry)
			})
		}
		if index < 0 || index >= len(nodes) {
			break
		}
		if !slices.Contains(chosen, nodes[index]) {
			chosen = append(chosen, nodes[index])
		}
	}
	return chosen
}
