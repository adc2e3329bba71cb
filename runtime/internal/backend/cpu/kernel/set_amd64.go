package kernel

import "golang.org/x/sys/cpu"

func candidates() []candidate {
	x86 := &cpu.X86
	// Every CPU with AVX2 and FMA also has F16C.
	avx2 := x86.HasAVX2 && x86.HasFMA
	avx512 := avx2 && x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL
	return []candidate{
		{avx512vnniSet, avx512 && x86.HasAVX512VNNI},
		{avx512Set, avx512},
		{avxvnniSet, avx2 && x86.HasAVXVNNI},
		{avx2Set, avx2},
	}
}
