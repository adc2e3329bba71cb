#include "textflag.h"

// YIELD takes no time on most cores, and ISB about as long as x86's PAUSE.

// func pause()
TEXT ·pause(SB), NOSPLIT, $0-0
	ISB $15
	RET
