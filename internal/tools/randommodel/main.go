// Random writes a GGUF with random weights in the shapes of a published model,
// for benchmarks. Its replies are noise, but its speed is the real model's.
//
//	go run ./internal/tools/randommodel qwen3.5-2b model.gguf
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"mkbundle/internal/testkit/testmodel"
)

func main() {
	layers := flag.Int("layers", 0, "the number of layers, in place of the shape's")
	typeName := flag.String("type", "", "one weight type for every matrix, such as IQ4_XS")
	flag.Parse()
	if err := write(flag.Args(), *layers, *typeName); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func write(args []string, layers int, typeName string) error {
	if len(args) != 2 {
		return errors.New("usage: random [-layers N] [-type TYPE] SHAPE FILE")
	}
	o, err := testmodel.RealShape(args[0], typeName, layers)
	if err != nil {
		return err
	}
	return testmodel.WriteFile(args[1], o)
}
