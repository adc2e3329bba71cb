// Command gennotices gathers the licences and notices of all that is linked into
// mkbundle, for any target. `make generate` runs it.
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mkbundle/internal/launcher"
	"mkbundle/internal/textfile"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "gennotices:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("usage: gennotices FILE")
	}
	root, err := goCommand(nil, "env", "GOROOT")
	if err != nil {
		return err
	}
	root = strings.TrimSpace(root)
	packages := []linked{{"The Go runtime and standard library", root, root}}
	for _, target := range launcher.Targets() {
		system, processor, _ := strings.Cut(target, "/")
		list, err := goCommand([]string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + processor}, "list", "-deps", "-f",
			"{{if and .Module (not .Module.Main)}}{{.Module.Path}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}", "mkbundle/cmd/mkbundle")
		if err != nil {
			return err
		}
		for line := range strings.Lines(list) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			packages = append(packages, linked{fields[0], fields[1], fields[2]})
		}
	}
	text, err := gather(packages)
	if err != nil {
		return err
	}
	return os.WriteFile(os.Args[1], []byte(text), 0o666)
}

func goCommand(environment []string, arguments ...string) (string, error) {
	command := exec.Command("go", arguments...)
	command.Env, command.Stderr = append(os.Environ(), environment...), os.Stderr
	output, err := command.Output()
	return string(output), err
}

// linked is a package's folder, and the name and the root folder of its module.
type linked struct{ module, root, folder string }

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-._]\w+)?(\.txt|\.md)?$`)

// files returns the notices from the package's folder up to the root, by title: a module may hold code of other authors.
func (p linked) files() (map[string]string, error) {
	found := map[string]string{}
	for folder := p.folder; len(folder) >= len(p.root); folder = filepath.Dir(folder) {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && noticeName.MatchString(name) && filepath.Ext(name) != ".go" {
				found[fmt.Sprintf("%s%s: %s", p.module, filepath.ToSlash(folder[len(p.root):]), name)] = filepath.Join(folder, name)
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no licence in %s, so it may not be redistributed", p.module, p.root)
	}
	return found, nil
}

// gather writes each text once, under the titles of all that have it.
func gather(packages []linked) (string, error) {
	paths := map[string]string{}
	for _, p := range packages {
		files, err := p.files()
		if err != nil {
			return "", err
		}
		maps.Copy(paths, files)
	}
	var texts []string
	titles := map[string][]string{}
	for _, title := range slices.Sorted(maps.Keys(paths)) {
		text, err := textfile.ReadFile(paths[title])
		if err != nil {
			return "", err
		}
		if text = strings.Trim(text, "\n"); titles[text] == nil {
			texts = append(texts, text)
		}
		titles[text] = append(titles[text], title)
	}
	var b strings.Builder
	b.WriteString("mkbundle, and the runtime in every bundle, contain the following software.\n")
	for _, text := range texts {
		fmt.Fprintf(&b, "\n%[1]s\n%[2]s\n%[1]s\n\n%[3]s\n", strings.Repeat("=", 80), strings.Join(titles[text], "\n"), text)
	}
	return b.String(), nil
}
