package flags

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitDefaults(t *testing.T) {
	for defaults, want := range map[string][2]string{
		"--server --port 1 --temp=0 -c 64 -t 2 -a x": {"--temp 0 -c 64 -a x", "--server --port 1 -t 2"},
		"--chat -p persona --ignore-eos=false":       {"--system-prompt persona --ignore-eos=false", "--chat"},
		"--server --embedding --pooling cls":         {"--embedding --pooling cls", "--server"},
		"bench -n 8":                                 {"", "bench -n 8"},
		"-r --port ... -n 8 --port 1":                {"-r --port -n 8", "... -n 8 --port 1"},
	} {
		own, shared, err := SplitDefaults(strings.Fields(defaults))
		if got := [2]string{strings.Join(own, " "), strings.Join(shared, " ")}; got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", defaults, got, err, want)
		}
	}
}

func TestTheFlagsOfAModelExist(t *testing.T) {
	groups := newOptions().groups
	for _, title := range modelGroups {
		if !slices.ContainsFunc(groups, func(g *flagGroup) bool { return g.title == title }) {
			t.Errorf("there is no group %q", title)
		}
	}
	for name := range strings.FieldsSeq(modelFlags) {
		if !slices.ContainsFunc(groups, func(g *flagGroup) bool { return g.Lookup(name) != nil }) {
			t.Errorf("there is no flag %q", name)
		}
	}
}
