// Random writes a GGUF with random weights in the shapes of a published model,
// for benchmarks. Its replies are noise, but its speed is the real model's.
//
//	go run ./internal/testmodel/random qwen3.5-2b model.gguf
package main

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"mkbundle/internal/quant"
	"mkbundle/internal/testmodel"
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
	shapes := testmodel.RealShapes()
	if len(args) != 2 || shapes[args[0]].Layers == 0 || layers < 0 {
		return fmt.Errorf("usage: random [-layers N] [-type TYPE] %s FILE", strings.Join(slices.Sorted(maps.Keys(shapes)), "|"))
	}
	o := shapes[args[0]]
	o.Layers = cmp.Or(layers, o.Layers)
	if typeName != "" {
		types := quant.Types()
		i := slices.IndexFunc(types, func(t quant.Type) bool { return strings.EqualFold(t.String(), typeName) })
		if i < 0 {
			return fmt.Errorf("there is no type %q among %v", typeName, types)
		}
		o.Type, o.TypeOf = types[i], nil
	}
	return testmodel.WriteFile(args[1], o)
}
