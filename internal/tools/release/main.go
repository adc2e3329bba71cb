// Command release builds mkbundle for every target. Given a second folder, it packs
// each there with the others as its runtimes.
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
	"runtime"
	"strings"

	"mkbundle/internal/launcher"
	"mkbundle/internal/notices"
	"mkbundle/internal/static"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 && len(os.Args) != 3 {
		return errors.New("usage: release RUNTIMES-FOLDER [ARCHIVES-FOLDER]")
	}
	runtimes, withArchives := os.Args[1], len(os.Args) == 3
	programs := map[string][]byte{}
	var path string
	for _, target := range launcher.Targets() {
		if !withArchives && target == runtime.GOOS+"/"+runtime.GOARCH {
			continue // The packer is its own system's runtime.
		}
		path = filepath.Join(runtimes, launcher.FileName(target))
		fmt.Fprintln(os.Stderr, "building", path)
		var err error
		if programs[target], err = build(target, path); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	if !withArchives {
		return nil
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return err
	}
	return writeArchives(os.Args[2], strings.Trim(info.Main.Version, "()"), programs)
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
	files = append(files, file{top + "/THIRD-PARTY-NOTICES.txt", []byte(notices.Text), 0o644})
	names := []string{"LICENSE", "README.md"}
	// The README links to the manual.
	_ = fs.WalkDir(os.DirFS("."), "docs", func(name string, _ fs.DirEntry, _ error) error {
		if filepath.Ext(name) != ".py" {
			names = append(names, name)
		}
		return nil
	})
	for _, name := range names {
		if data, err := os.ReadFile(name); err == nil {
			files = append(files, file{top + "/" + name, data, 0o644})
		}
	}
	return files
}
