#include "go_asm.h"
#include "textflag.h"

// R0 is zero from the kernel, and the address of a clean-up function from the loader.
TEXT ·entry(SB), NOSPLIT|NOFRAME, $0
	MOVD $·table(SB), R1
	CBZ  R0, static
	MOVD patchTable_linkedEntry(R1), R16
	JMP  (R16)

static:
	MOVD $1, R2
	MOVB R2, ·isStatic(SB)
	MOVD patchTable_isCgo(R1), R2
	MOVB ZR, (R2)
	ADD  $patchTable_hooks, R1

next:
	MOVD.P 8(R1), R2
	CBZ    R2, done
	MOVD   ZR, (R2)
	JMP    next

done:
	JMP _rt0_arm64_linux(SB)

TEXT ·entryAddress(SB), NOSPLIT, $0-8
	MOVD $·entry(SB), R0
	MOVD R0, ret+0(FP)
	RET
