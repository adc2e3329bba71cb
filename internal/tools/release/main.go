// Command release builds mkbundle for every target, and packs each with the
// others as its runtimes. `make dist` runs it, after `make ptx`.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"mkbundle/internal/launcher"
	"mkbundle/internal/static"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 3 {
		return errors.New("usage: release RUNTIMES-FOLDER ARCHIVES-FOLDER")
	}
	runtimes, archives := os.Args[1], os.Args[2]
	programs := map[string][]byte{}
	var path string
	for _, target := range launcher.Targets() {
		path = filepath.Join(runtimes, launcher.FileName(target))
		fmt.Fprintln(os.Stderr, "building", path)
		var err error
		if programs[target], err = build(target, path); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return err
	}
	return writeArchives(archives, strings.Trim(info.Main.Version, "()"), programs)
}

func build(target, path string) ([]byte, error) {
	system, processor, _ := strings.Cut(target, "/")
	// The version comes from the repository. -s would drop the symbols that the static start is made from.
	command := exec.Command("go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-w", "-o", path, "./cmd/mkbundle")
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor), os.Stderr
	// The go tool would take a patched file for an up-to-date one.
	os.Remove(path)
	if err := command.Run(); err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil || system != "linux" {
		return program, err
	}
	// A released packer runs on any Linux too.
	if program, err = static.Patch(program); err != nil {
		return nil, err
	}
	return program, os.WriteFile(path, program, 0o755)
}

// writeArchives writes an archive for each program, and their checksums.
func writeArchives(folder, version string, programs map[string][]byte) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, target := range launcher.Targets() {
		name := "mkbundle-" + version + "-" + strings.ReplaceAll(target, "/", "-")
		pack, extension := packTar, ".tar.gz"
		if target == launcher.Windows {
			pack, extension = packZip, ".zip"
		}
		data, err := pack(archiveFiles(name, target, programs))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, name+extension), data, 0o666); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name+extension)
	}
	return os.WriteFile(filepath.Join(folder, "SHA256SUMS"), sums, 0o666)
}

// archiveFiles lays a release out as `create --target` expects it.
func archiveFiles(top, own string, programs map[string][]byte) []file {
	files := []file{{top + "/mkbundle" + filepath.Ext(launcher.FileName(own)), programs[own], 0o755}}
	for _, target := range launcher.Targets() {
		if target != own {
			files = append(files, file{top + "/runtimes/" + launcher.FileName(target), programs[target], 0o755})
		}
	}
	// The README links to the manual.
	manual, _ := fs.Glob(os.DirFS("."), "docs/*.md")
	for _, name := range append(manual, "docs/chat.svg", "LICENSE", "README.md") {
		if data, err := os.ReadFile(name); err == nil {
			files = append(files, file{top + "/" + name, data, 0o644})
		}
	}
	return files
}
