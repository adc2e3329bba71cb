// Package argfile reads the .args file of a llamafile.
//
// Through llamafile 0.8.16 each line was one argument. Since then the file is
// split as a shell would split it. Nothing in a file says which it is.
package argfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/textfile"
)

// Rest stands among default arguments for the user's. Those after it cannot be overridden.
const Rest = "..."

const maxBytes = 1 << 20

// Parse returns the arguments in a file, with any Rest among them.
func Parse(data []byte) ([]string, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxBytes>>20)
	}
	decoded, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	if isOnePerLine(lines) {
		return lines, nil
	}
	return Split(text)
}

// isOnePerLine recognizes the old dialect: flags alone on their lines, and after
// one of them a value that a shell would break up, which no flag can take.
func isOnePerLine(lines []string) bool {
	needed := false
	for i, line := range lines {
		switch {
		case line[0] == '-' && strings.ContainsAny(line, " \t"), strings.ContainsAny(line[:1], `"'`):
			return false
		case line[0] == '-' || line == Rest:
		case i == 0 || lines[i-1][0] != '-':
			return false
		default:
			words, err := Split(line)
			isJSON := strings.ContainsAny(line[:1], "{[")
			needed = needed || isJSON || errors.Is(err, errUnclosed) ||
				len(words) > 1 && !strings.HasPrefix(words[1], "-") && words[1] != Rest ||
				errors.Is(err, errVariable) && len(strings.Fields(line)) > 1
		}
	}
	return needed
}

// Cut removes a flag that takes a value, and returns its last value.
// Underscores in a flag equal dashes.
func Cut(args []string, spellings ...string) (value string, rest []string) {
	for i := 0; i < len(args); i++ {
		spelling, attached, isAttached := strings.Cut(args[i], "=")
		switch {
		case !slices.Contains(spellings, strings.ReplaceAll(spelling, "_", "-")), !isAttached && i+1 == len(args):
			rest = append(rest, args[i])
		case isAttached:
			value = attached
		default:
			i++
			value = args[i]
		}
	}
	return value, rest
}
