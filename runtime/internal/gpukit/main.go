// Gpukit checks and measures the GPU backend on a machine that has a GPU but no
// Go, network or models.
//
//	gpukit pack FOLDER [TARGET...]   copies itself there, with compiled kernels; mkbundle must join it
//	FOLDER/gpukit [flags]            runs; -h lists the flags
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mkbundle/internal/child"
)

type options struct {
	stages, routes string
	amdTarget      string
	gpu            int
	unified, small bool
	serial, plain  bool
	layers         int
	model          string
	timeout        time.Duration
	child          bool
}

type stage struct {
	name string
	run  func(ctx context.Context, o *options, kit, route string) error
}

var stages = []stage{
	{"conformance", inSession(conformance)},
	{"compare", inSession(compare)},
	{"bench", inSession(bench)},
	{"bundle", bundle},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "gpukit:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 1 && args[0] == "pack" {
		return pack(ctx, args[1], args[2:])
	}
	var o options
	flags := flag.NewFlagSet("gpukit", flag.ExitOnError)
	flags.StringVar(&o.stages, "stages", "conformance,compare,bench,bundle", "what to run")
	flags.StringVar(&o.routes, "routes", "", "any of library, ptx and vulkan (by default all three on NVIDIA)")
	flags.StringVar(&o.amdTarget, "amd", "", "use an AMD GPU of this `target`, such as gfx1030; needs hipcc")
	flags.IntVar(&o.gpu, "gpu", 0, "the GPU's index, as the route's driver counts")
	flags.BoolVar(&o.unified, "uma", false, "use unified memory")
	flags.BoolVar(&o.serial, "serial", false, "do not overlap kernels")
	flags.BoolVar(&o.plain, "plain", false, "use no cooperative matrices on Vulkan")
	flags.BoolVar(&o.small, "small", false, "use tiny models and few rounds, for an emulated GPU")
	flags.IntVar(&o.layers, "layers", 32, "the layers of the generated model")
	flags.StringVar(&o.model, "model", "", "measure this GGUF `file`, which is generated and kept if it is missing")
	flags.DurationVar(&o.timeout, "timeout", 8*time.Minute, "for each stage on each route")
	flags.BoolVar(&o.child, "child", false, "run in this process")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; -h lists the flags", flags.Arg(0))
	}
	if o.routes == "" {
		o.routes = "library,ptx,vulkan"
		if o.amdTarget != "" {
			o.routes = "library,vulkan"
		}
	}
	return runStages(ctx, &o, args)
}

// runStages gives each stage a process of its own, so that a crash or a hang
// costs one result and not the visit to the machine.
func runStages(ctx context.Context, o *options, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if o.model == "" {
		folder, err := os.MkdirTemp("", "gpukit")
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		o.model = filepath.Join(folder, "model.gguf")
	}
	var failed []string
	for name := range strings.SplitSeq(o.stages, ",") {
		i := slices.IndexFunc(stages, func(s stage) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("there is no stage %q; there are conformance, compare, bench and bundle", name)
		}
		for route := range strings.SplitSeq(o.routes, ",") {
			if o.child {
				return stages[i].run(ctx, o, filepath.Dir(self), route)
			}
			fmt.Printf("== %s, through the %s route\n", name, route)
			start := time.Now()
			limited, cancel := context.WithTimeout(ctx, o.timeout)
			command := exec.Command(self, slices.Concat(args, []string{"-child", "-stages", name, "-routes", route, "-model", o.model})...)
			command.Stdout, command.Stderr = os.Stdout, os.Stderr
			verdict := "passed"
			if err := child.Run(limited, command); err != nil {
				verdict = fmt.Sprintf("FAILED (%v)", cmp.Or(limited.Err(), err))
				failed = append(failed, name+" through "+route)
			}
			cancel()
			fmt.Printf("%s in %.0f s\n\n", verdict, time.Since(start).Seconds())
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	if failed != nil {
		return errors.New("failed: " + strings.Join(failed, ", "))
	}
	return nil
}

// inSession makes a stage of one that works on an open GPU.
func inSession(run func(context.Context, *options, *session) error) func(context.Context, *options, string, string) error {
	return func(ctx context.Context, o *options, kit, route string) error {
		session, err := openSession(ctx, o, kit, route)
		if err != nil {
			return err
		}
		defer session.close()
		return run(ctx, o, session)
	}
}
