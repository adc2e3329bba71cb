//go:build !linux

package host

func topology() Topology { return Topology{} }

func pin([]int) {}
