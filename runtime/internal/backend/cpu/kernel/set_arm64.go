package kernel

import "golang.org/x/sys/cpu"

func candidates() []candidate {
	arm := &cpu.ARM64
	return []candidate{
		{i8mmSet, arm.HasASIMDDP && arm.HasI8MM},
		{sdotSet, arm.HasASIMDDP},
		{neonSet, true},
	}
}
