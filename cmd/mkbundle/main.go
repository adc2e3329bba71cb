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
	"mkbundle/internal/launcher"
	"mkbundle/internal/notices"
	"mkbundle/internal/stamp"
	"mkbundle/internal/static"
	"mkbundle/runtime"
)

const target = goruntime.GOOS + "/" + goruntime.GOARCH

func main() {
	runtime.ExitIfProbe()
	switch {
	case stamp.Present():
		path, err := static.Executable()
		if err != nil {
			os.Exit(report("", fmt.Errorf("cannot find this program's file, which holds the model: %w", err)))
		}
		os.Exit(report("", runBundle(path, os.Args[0], os.Args[1:])))
	case len(os.Args) > 2 && os.Args[1] == launcher.Flag:
		os.Exit(report("", runBundle(os.Args[2], os.Args[2], os.Args[3:])))
	default:
		os.Exit(report("mkbundle: ", packer(os.Args[1:])))
	}
}

// runBundle runs the bundle at path, which the user started as command.
func runBundle(path, command string, arguments []string) error {
	bundle, err := bundler.Open(path)
	if err != nil {
		return err
	}
	defaults, err := bundle.Defaults()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return exitStatus(runtime.Main(runtime.Launch{
		Command: []string{command}, Name: filepath.Base(command), Version: currentVersion(),
		Weights: bundle.Weights, Members: bundle.Files, Defaults: defaults, Args: arguments, Open: mapModel, OpenProjector: mapProjector,
	}))
}

// commands returns those of the packer's commands that take arguments.
func commands() map[string]func(arguments []string) error {
	return map[string]func([]string) error{
		"create": create, "run": run, "inspect": inspect, "verify": verify, "extract": extract, "update": update,
	}
}

func packer(arguments []string) error {
	if len(arguments) == 0 {
		fmt.Fprint(os.Stderr, overview)
		return exitStatus(exitUsage)
	}
	arguments, err := withHubModel(arguments)
	if err != nil {
		return err
	}
	name, rest := arguments[0], arguments[1:]
	switch name {
	case "help", "--help", "-h":
		return help(strings.Join(rest, " "))
	case "--server":
		return serve(arguments)
	case "licenses", "--licenses":
		_, err := fmt.Print(notices.Text)
		return err
	case "version", "--version":
		_, err := fmt.Println("mkbundle", currentVersion(), target)
		return err
	}
	command, known := commands()[name]
	if !known {
		return unknownCommand(name)
	}
	err = command(rest)
	if errors.Is(err, pflag.ErrHelp) {
		return help(name)
	}
	return err
}

func currentVersion() string {
	build, _ := debug.ReadBuildInfo()
	return versionOf(build)
}

// versionOf returns what the go tool made of the repository's tag or commit.
func versionOf(build *debug.BuildInfo) string {
	if build != nil && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version
	}
	return "devel"
}
