package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"unicode"

	"mkbundle/internal/atomicfile"
)

// checkOutput refuses a path that cannot be written, or that is an input under
// any name.
func checkOutput(output string, inputs ...string) error {
	if err := atomicfile.Check(output); err != nil {
		return err
	}
	for _, input := range inputs {
		if sameFile(output, input) {
			return fmt.Errorf("the output %s is the same file as the input %s; choose another name with -o", output, input)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // No file is the same as one that is not there.
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// commandFor returns what starts a file, in a shell.
func commandFor(path string) string {
	if filepath.Base(path) == path {
		path = "." + string(filepath.Separator) + path
	}
	switch {
	case runtime.GOOS != "windows":
		return shellWord(path)
	case strings.ContainsAny(path, " &()^;,="):
		return `"` + path + `"`
	}
	return path
}

// quoteArguments shows arguments on one line, as they would be typed.
func quoteArguments(arguments []string) string {
	var words []string
	for _, argument := range arguments {
		words = append(words, shellWord(argument))
	}
	return strings.Join(words, " ")
}

// shellWord quotes a text so that it runs nothing when it is pasted into a shell.
func shellWord(text string) string {
	switch {
	case regexp.MustCompile(`^[\pL\pN_@%+=:,./-]+$`).MatchString(text):
		return text
	case strings.ContainsFunc(text, unicode.IsControl):
		quoted := strconv.Quote(text)
		return "$'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
