package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers is docs/development/architecture.md's order. A package may import from its own
// layer and those below. Each name stands for a folder and all that is in it.
var layers = [][]string{
	{"cmd", "internal/tools"},
	{"runtime"},
	inRuntime("cli", "gpukit", "peerbench"),
	inRuntime("batch", "modelfile"),
	inRuntime("flags"),
	inRuntime("server", "tui", "confine"),
	inRuntime("registry"),
	inRuntime("loader"),
	inRuntime("startup"),
	inRuntime("chat", "template", "grammar"),
	inRuntime("engine", "kv", "lookup", "sample", "tokenizer", "vision"),
	{"internal/testkit/testmodel", "runtime/testsupport"},
	inRuntime("model", "plan", "timing"),
	inRuntime("backend"),
	inRuntime("op", "picture", "setting", "markdown"),
	{"bundler", "embedded", "gpu"},
	{"kernels", "internal"},
}

func inRuntime(names ...string) []string {
	for i := range names {
		names[i] = "runtime/internal/" + names[i]
	}
	return names
}

func layerOf(t *testing.T, path string) int {
	for folder := strings.TrimPrefix(path, "mkbundle/"); folder != "runtime/internal"; {
		if i := slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, folder) }); i >= 0 {
			return i
		}
		slash := strings.LastIndexByte(folder, '/')
		if slash < 0 {
			break
		}
		folder = folder[:slash]
	}
	t.Fatalf("%s is in no layer", path)
	return 0
}

func TestImportsRunOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "mkbundle/...").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "mkbundle/") && layerOf(t, imported) < layerOf(t, paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
		}
	}
}
