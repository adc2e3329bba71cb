package runtime

import "mkbundle/runtime/internal/flags"

// SplitDefaults divides default arguments into those that one of a bundle's models
// can have as its own, and those of the process, such as the mode and the port.
func SplitDefaults(defaults []string) (own, shared []string, err error) {
	return flags.SplitDefaults(defaults)
}
