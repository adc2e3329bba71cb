// Command mkbundle packs a language model and its runtime into one executable.
// A bundle is a copy of this same program, and starts the runtime instead.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/runtime"
)

// version is set by release builds, with -ldflags "-X main.version=...".
var version string

const target = goruntime.GOOS + "/" + goruntime.GOARCH

func main() {
	runtime.ExitIfProbe()
	bundle, err := bundler.Self()
	switch {
	case err == nil:
		os.Exit(runtime.Main(runtime.Launch{
			Command: os.Args[:1], Name: filepath.Base(os.Args[0]), Version: currentVersion(),
			Model: bundle.Model, Members: bundle.Files, Defaults: bundle.Args, Args: os.Args[1:],
		}))
	case errors.Is(err, bundler.ErrNotBundle):
		os.Exit(report("mkbundle: ", packer(os.Args[1:])))
	default:
		os.Exit(report("", err))
	}
}

func packer(arguments []string) error {
	if len(arguments) == 0 {
		fmt.Fprint(os.Stderr, overview)
		return exitStatus(exitUsage)
	}
	switch command, rest := arguments[0], arguments[1:]; command {
	case "create":
		return helpIfAsked(command, create(rest))
	case "run":
		return helpIfAsked(command, run(rest))
	case "help", "--help", "-h":
		return help(strings.Join(rest, " "))
	case "version", "--version":
		_, err := fmt.Println("mkbundle", currentVersion(), target)
		return err
	default:
		return unknownCommand(command)
	}
}

func helpIfAsked(command string, err error) error {
	if errors.Is(err, pflag.ErrHelp) {
		return help(command)
	}
	return err
}

func currentVersion() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version
	}
	return "devel"
}
