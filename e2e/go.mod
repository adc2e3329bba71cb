module mkbundle/e2e

go 1.26.0

require (
	golang.org/x/sys v0.50.0
	mkbundle v0.0.0
)

replace mkbundle => ../
