//go:build full

package gpu

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/quant"
	"mkbundle/kernels"
)

// These tests read what AMD's compilers make of the kernels.

// amdAssembly returns a target's assembly, with the JIT's flags.
func amdAssembly(t *testing.T, hipcc, target string, types []string) string {
	args := kernels.Args(target, types)
	args = append(args[:slices.Index(args, "-shared")], "-x", "hip", "--cuda-device-only", "-S", "cuda/kernels.cu")
	file, _ := compile(t, sources(t), hipcc, args)
	return string(must(os.ReadFile(file))(t))
}

var (
	blockStart  = regexp.MustCompile(`(?m)^(?:\.LBB\w+|; %bb\.\d+):`)
	loopOfBlock = regexp.MustCompile(`\A\.L(BB\w+):(?:.*\n\s+;)*.*Loop Header|in Loop: Header=(BB\w+)`)
	mnemonic    = regexp.MustCompile(`(?m)^\s*((?:[vs]|ds|global|buffer|flat)_\w+)`)
)

// loopsOf returns the mnemonics in each of a kernel's loops, without its inner loops.
// The compiler's comments say which loop a basic block is in.
func loopsOf(assembly string, k kernel) map[string][]string {
	_, body, _ := strings.Cut(assembly, "\n"+kernelTable[k].name+":")
	body, _, _ = strings.Cut(body, ".Lfunc_end")
	loops := map[string][]string{}
	for _, start := range slices.Backward(blockStart.FindAllStringIndex(body, -1)) {
		block := body[start[0]:]
		body = body[:start[0]]
		if loop := loopOfBlock.FindStringSubmatch(block); loop != nil {
			for _, m := range mnemonic.FindAllStringSubmatch(block, -1) {
				loops[loop[1]+loop[2]] = append(loops[loop[1]+loop[2]], m[1])
			}
		}
	}
	return loops
}

func countOf(mnemonics []string, prefixes ...string) (n int) {
	for _, m := range mnemonics {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(m, prefix) }) {
			n++
		}
	}
	return n
}

func currentHipcc() string { return filepath.Join(toolkit("rocm"), "bin", "hipcc") }

// Every instruction of the loop counts: loads, waits, unpacking and both sides of a branch.
func TestVegaTakesAtMostOneInstructionForAMultiplyAdd(t *testing.T) {
	// One of each kind of loop, and the dearest to unpack.
	types := []string{"Q2_K", "Q4_K", "Q6_K", "IQ4_XS", "IQ2_XS"}
	if *everyType {
		types = nil
		for _, typ := range quant.Types() {
			if typ.BlockValues() > 1 {
				types = append(types, typ.String())
			}
		}
	}
	const multiplyAdds = panelRows * widePanel * 32 / panelThreads // of a thread, for a slab
	for name, hipcc := range map[string]string{"oldest": "hipcc", "current": currentHipcc()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var costs []float64
			for _, loop := range loopsOf(amdAssembly(t, hipcc, "gfx900", types), multiplyPlain128) {
				if 2*countOf(loop, "v_pk_mad_u16", "v_pk_mul_lo_u16") >= multiplyAdds {
					costs = append(costs, float64(len(loop))/multiplyAdds)
				}
			}
			slices.Sort(costs)
			t.Logf("instructions for a multiply-add: %.3f", costs)
			if len(costs) != len(types) || slices.Max(costs) > 1 {
				t.Errorf("want a loop for each of %v, at 1 or less", types)
			}
		})
	}
}

func TestRDNAUsesWMMA(t *testing.T) {
	for _, target := range []string{"gfx1151", "gfx1201"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			assembly := amdAssembly(t, currentHipcc(), target, []string{"F16", "BF16"})
			for k, want := range map[kernel]int{
				multiplyTensor32: 2, multiplyTensor64: 2, multiplyTensor128: 2, attendTensor64: 1, attendTensor128: 1, attendTensor256: 1,
			} {
				loops := 0
				for _, loop := range loopsOf(assembly, k) {
					loops += min(1, countOf(loop, "v_wmma_f32"))
				}
				if loops != want {
					t.Errorf("%s has %d loops with WMMA, want %d", kernelTable[k].name, loops, want)
				}
			}
		})
	}
}
