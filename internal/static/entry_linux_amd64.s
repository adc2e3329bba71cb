#include "go_asm.h"
#include "textflag.h"

// DX is zero from the kernel, and the address of a clean-up function from the loader.
TEXT ·entry(SB), NOSPLIT|NOFRAME, $0
	LEAQ  ·table(SB), SI
	TESTQ DX, DX
	JZ    static
	MOVQ  patchTable_linkedEntry(SI), AX
	JMP   AX

static:
	MOVB $1, ·isStatic(SB)
	MOVQ patchTable_isCgo(SI), BX
	MOVB $0, (BX)
	ADDQ $patchTable_hooks, SI

next:
	MOVQ  (SI), BX
	TESTQ BX, BX
	JZ    done
	MOVQ  $0, (BX)
	ADDQ  $8, SI
	JMP   next

done:
	JMP _rt0_amd64_linux(SB)

TEXT ·entryAddress(SB), NOSPLIT, $0-8
	LEAQ ·entry(SB), AX
	MOVQ AX, ret+0(FP)
	RET
