package kernel

import (
	"golang.org/x/sys/cpu"

	"mkbundle/internal/quant"
)

func native() []*Set {
	x86 := &cpu.X86
	// Every CPU with AVX2 and FMA also has F16C.
	avx2 := x86.HasAVX2 && x86.HasFMA
	avx512 := avx2 && x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL
	var sets []*Set
	for _, s := range []struct {
		name      string
		present   bool
		quantized func() map[quant.Type]*quantizedKernels
		floats    func() *floatKernels
		peak      func(int) int
	}{
		{"avx512vnni", avx512 && x86.HasAVX512VNNI, avx512vnniQuantized, avx512Floats, avx512vnniPeak},
		{"avx512", avx512, avx512Quantized, avx512Floats, avx512Peak},
		{"avxvnni", avx2 && x86.HasAVXVNNI, avxvnniQuantized, avx2Floats, avxvnniPeak},
		{"avx2", avx2, avx2Quantized, avx2Floats, avx2Peak},
	} {
		if s.present {
			sets = append(sets, &Set{
				Name: s.name, quantized: s.quantized(), floats: s.floats(), peak: s.peak,
				quantize: map[Format]quantizeFunc{Blocks: avx2QuantizeBlocks, Supers: avx2QuantizeSupers},
			})
		}
	}
	return sets
}
