package flags

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// A flagGroup is a section of --help. Each has a flag set of its own, so that
// bench can give -p and -n the meanings that llama-bench gives them.
type flagGroup struct {
	*pflag.FlagSet
	title string
	modes []string
	// spellings lists, by pflag's name for a flag, all the ways to write it.
	spellings map[string][]string
	// names is the alias table, the inverse of spellings. pflag would read -ngl
	// as -n gl, so it only ever sees these names.
	names map[string]string
}

func newGroup(title string, define func(*flagGroup), modes ...string) *flagGroup {
	g := &flagGroup{
		FlagSet: pflag.NewFlagSet(title, pflag.ContinueOnError),
		title:   title, modes: modes,
		spellings: map[string][]string{}, names: map[string]string{},
	}
	g.SortFlags = false
	define(g)
	return g
}

// spelled records the spellings of a flag, such as "-c --ctx-size", and returns
// the name to define it by. Its usage text names the value in back quotes.
func (g *flagGroup) spelled(spellings string) string {
	all := strings.Fields(spellings)
	name := strings.TrimLeft(all[len(all)-1], "-")
	g.spellings[name] = all
	for _, spelling := range all {
		g.names[spelling] = name
	}
	return name
}

func (g *flagGroup) appliesTo(m *mode) bool {
	return len(g.modes) == 0 || m != nil && slices.Contains(g.modes, m.name)
}

// integer defines a flag for a whole number from low to high.
func (g *flagGroup) integer(p *int, spellings string, initial, low, high int, usage string) {
	*p = initial
	g.Var(&integerValue{p, low, high}, g.spelled(spellings), usage)
}

// number defines a flag for a number from low to high.
func (g *flagGroup) number(p *float32, spellings string, low, high float32, usage string) {
	g.Var(&numberValue{p, low, high}, g.spelled(spellings), usage)
}

type integerValue struct {
	value     *int
	low, high int
}

func (v *integerValue) Set(text string) error {
	n, err := strconv.Atoi(text)
	switch {
	case err == nil && v.low <= n && n <= v.high:
		*v.value = n
		return nil
	case v.high == unbounded && n <= v.high:
		return fmt.Errorf("want a whole number, %d or more", v.low)
	}
	return fmt.Errorf("want a whole number from %d to %d", v.low, v.high)
}

func (v *integerValue) String() string { return strconv.Itoa(*v.value) }

func (*integerValue) Type() string { return "N" }

type numberValue struct {
	value     *float32
	low, high float32
}

func (v *numberValue) Set(text string) error {
	x, err := strconv.ParseFloat(text, 32)
	// NaN is in no range.
	if inRange := v.low <= float32(x) && float32(x) <= v.high; err != nil || !inRange {
		return fmt.Errorf("want a number from %g to %g", v.low, v.high)
	}
	*v.value = float32(x)
	return nil
}

func (v *numberValue) String() string { return strconv.FormatFloat(float64(*v.value), 'g', -1, 32) }

func (*numberValue) Type() string { return "X" }
