package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/internal/convert"
	"mkbundle/internal/quant"
	"mkbundle/internal/suggest"
)

// newFlags returns a set that leaves errors and help to its caller.
func newFlags(command string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(command, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	return flags
}

// parseFlags returns the arguments that are not flags.
func parseFlags(flags *pflag.FlagSet, arguments []string) ([]string, error) {
	if err := flags.Parse(arguments); err != nil {
		return nil, usagef("%w; %ssee `mkbundle help %s`", err, flagHint(flags, err), flags.Name())
	}
	return flags.Args(), refuseEmpty(flags)
}

// refuseEmpty keeps an unset variable from switching a flag off, which would skip
// a signature's check, or update a bundle in place.
func refuseEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if kind, value := flag.Value.Type(), flag.Value.String(); kind == "string" && value == "" || kind == "stringSlice" && value == "[]" {
			err = usagef("--%s has an empty value; give it one, or leave it out", flag.Name)
		}
	})
	return err
}

// flagHint names the flag that an unknown one is close to, if any.
func flagHint(flags *pflag.FlagSet, err error) string {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return ""
	}
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	if closest := suggest.Closest("--"+unknown.GetSpecifiedName(), names); closest != "" {
		return "try " + closest + ", or "
	}
	return ""
}

// oneBundle returns the argument of a command that takes just a bundle.
func oneBundle(flags *pflag.FlagSet, arguments []string) (string, error) {
	paths, err := parseFlags(flags, arguments)
	if err != nil {
		return "", err
	}
	if len(paths) != 1 {
		return "", usagef("%[1]s takes one bundle: mkbundle %[1]s model.bin", flags.Name())
	}
	return paths[0], nil
}

func parseQuant(name string) (*quant.Type, error) {
	for _, t := range convert.Types() {
		if strings.EqualFold(name, convert.MixName(t)) {
			return &t, nil
		}
	}
	return nil, fmt.Errorf("choose one of %s", quantNames())
}

func quantHelp(value string) string {
	return "convert to `" + value + "`: " + quantNames() + " (default q8_0 for safetensors)"
}

func quantNames() string {
	var names []string
	for _, t := range convert.Types() {
		names = append(names, convert.MixName(t))
	}
	return strings.Join(names, ", ")
}
