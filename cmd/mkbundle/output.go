package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"mkbundle/internal/atomicfile"
)

// checkOutput refuses a path that cannot be written, or that is an input under
// any name.
func checkOutput(output string, inputs ...string) error {
	if err := atomicfile.Check(output); err != nil {
		return err
	}
	existing, err := os.Stat(output)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
			return fmt.Errorf("the output %s is the same file as the input %s; choose another name with -o", output, input)
		}
	}
	return nil
}

// commandFor returns what starts a file, in a shell.
func commandFor(path string) string {
	if filepath.Base(path) == path {
		path = "." + string(filepath.Separator) + path
	}
	if strings.Contains(path, " ") {
		return `"` + path + `"`
	}
	return path
}

// quoteArguments shows arguments on one line, each of them told apart.
func quoteArguments(arguments []string) string {
	plain := regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	var words []string
	for _, argument := range arguments {
		if !plain.MatchString(argument) {
			argument = strconv.Quote(argument)
		}
		words = append(words, argument)
	}
	return strings.Join(words, " ")
}
