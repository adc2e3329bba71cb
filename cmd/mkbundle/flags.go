package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/internal/convert"
	"mkbundle/internal/quant"
)

// newFlags returns a set that leaves errors and help to its caller.
func newFlags(command string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(command, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	return flags
}

// quantFlag is --quant. chosen stays nil unless it is given.
type quantFlag struct{ chosen *quant.Type }

func (q *quantFlag) register(flags *pflag.FlagSet) {
	flags.Var(q, "quant", "convert safetensors to `TYPE`: "+quantNames()+" (default q8_0)")
}

func (q *quantFlag) Type() string   { return "type" }
func (q *quantFlag) String() string { return "" }

func (q *quantFlag) Set(name string) error {
	for _, t := range convert.Types() {
		if strings.EqualFold(name, t.String()) {
			q.chosen = &t
			return nil
		}
	}
	return fmt.Errorf("choose one of %s", quantNames())
}

func quantNames() string {
	var names []string
	for _, t := range convert.Types() {
		names = append(names, strings.ToLower(t.String()))
	}
	return strings.Join(names, ", ")
}
