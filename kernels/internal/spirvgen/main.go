// Command spirvgen compiles the GLSL in the current folder into the folder spirv. It
// needs glslang on PATH, but only if the sources have changed.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const digestFile = "spirv/sources.sha256"

func main() {
	digest, err := digestOf(".")
	if err != nil {
		log.Fatal(err)
	}
	if recorded, _ := os.ReadFile(digestFile); string(recorded) == digest {
		return
	}
	if err := compile("glslang", ".", "spirv"); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(digestFile, []byte(digest), 0o644); err != nil {
		log.Fatal(err)
	}
}

func find(folder, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(folder, pattern)) // the patterns are valid
	return paths
}

// digestOf does not depend on the line ends of a checkout.
func digestOf(folder string) (string, error) {
	sum := sha256.New()
	for _, path := range append(find(folder, "*.comp"), find(folder, "*.glsl")...) {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(sum, "%s\x00%s\x00", filepath.Base(path), strings.ReplaceAll(string(text), "\r\n", "\n"))
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

func compile(glslang, from, to string) error {
	for _, old := range find(to, "*.spv") {
		if err := os.Remove(old); err != nil {
			return err
		}
	}
	for _, source := range find(from, "*.comp") {
		module := filepath.Join(to, strings.TrimSuffix(filepath.Base(source), ".comp")+".spv")
		if output, err := exec.Command(glslang, "--quiet", "--target-env", "vulkan1.3", "-g0", source, "-o", module).CombinedOutput(); err != nil {
			return fmt.Errorf("compiling %s: %w\n%s", source, err, output)
		}
	}
	return nil
}
