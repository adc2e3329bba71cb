package flags

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

//go:generate go test -run TestTheManualListsTheFlags -count=1 . -rewrite

var rewrite = flag.Bool("rewrite", false, "write the manual's table of flags")

const manualPath = "../../../docs/flags.md"

const manualOpening = `# Flags

A bundle's flags, as ` + "`--help`" + ` lists them. Without a list of modes, a group is for all. ` + "`make generate`" + ` writes this page.

| Flag | Meaning |
|---|---|
`

func flagTable() string {
	escape := strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`)
	var b strings.Builder
	for _, g := range newOptions().groups {
		var modes []string
		for _, name := range g.modes {
			modes = append(modes, "`"+modeNamed(name).words[0]+"`")
		}
		fmt.Fprintf(&b, "| **%s** | %s |\n", g.title, strings.Join(modes, ", "))
		g.VisitAll(func(f *pflag.Flag) {
			if f.Hidden {
				return
			}
			value, meaning := pflag.UnquoteUsage(f)
			if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) && !strings.Contains(meaning, "(default") {
				meaning += " (default: " + f.DefValue + ")"
			}
			fmt.Fprintf(&b, "| `%s` | %s |\n", strings.TrimSpace(strings.Join(g.spellings[f.Name], "`, `")+" "+value), escape.Replace(meaning))
		})
	}
	return manualOpening + b.String()
}

func TestTheManualListsTheFlags(t *testing.T) {
	if *rewrite {
		if err := os.WriteFile(manualPath, []byte(flagTable()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	page, err := os.ReadFile(manualPath)
	if err != nil || strings.ReplaceAll(string(page), "\r\n", "\n") != flagTable() {
		t.Errorf("docs/flags.md is out of date (%v); run go generate ./runtime/internal/flags", err)
	}
}
