package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mkbundle/internal/testkit/testmodel"
)

// A user packs models and runs them on a machine where mkbundle has never run.
type user struct {
	*options
	packer, folder, route string
}

// bundle goes through what a user does, with the packer that lies beside the kit.
func bundle(ctx context.Context, o *options, kit, route string) error {
	folder, err := os.MkdirTemp(filepath.Dir(o.model), "bundle")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	u := &user{o, filepath.Join(kit, "mkbundle"), folder, route}

	dense, experts := shapeOf(o, 4), testmodel.RealShapes()["qwen3-30b-a3b"]
	if o.small {
		experts = testmodel.Options{Architecture: "qwen3moe", TypeOf: testmodel.Q4KM}
	}
	model, err := u.pack(ctx, "dense", dense)
	if err != nil {
		return err
	}
	if err := u.startTwice(ctx, model); err != nil {
		return err
	}
	fmt.Println("-- eight clients")
	if err := u.compare(ctx, model, 8, 1); err != nil {
		return err
	}

	if model, err = u.pack(ctx, "experts", experts); err != nil {
		return err
	}
	fmt.Println("-- experts on the CPU, streamed if that measured faster")
	if err := u.compare(ctx, model, 1, 8, "--cpu-moe"); err != nil {
		return err
	}
	fmt.Println("-- experts on the CPU, not streamed")
	return u.compare(ctx, model, 1, 8, "--cpu-moe", "--no-op-offload")
}

func (u *user) pack(ctx context.Context, name string, shape testmodel.Options) (string, error) {
	shape.Vocab = min(shape.Vocab, 32000)
	weights, packed := filepath.Join(u.folder, name+".gguf"), filepath.Join(u.folder, name+".bin")
	if err := testmodel.WriteFile(weights, shape); err != nil {
		return "", err
	}
	defer os.Remove(weights)
	ptx := map[string]string{"library": "--no-ptx", "ptx": "--ptx", "vulkan": "--no-ptx"}[u.route]
	if output, err := exec.CommandContext(ctx, u.packer, "create", weights, "-o", packed, ptx).CombinedOutput(); err != nil {
		return "", fmt.Errorf("mkbundle create: %w\n%s", err, output)
	}
	return packed, nil
}

// onGPU returns the flags that hold a bundle to the GPU and the route.
func (u *user) onGPU() []string {
	flags := []string{"--gpu", "nvidia", "-mg", strconv.Itoa(u.gpu), "--cache-dir", u.folder}
	if u.route == "vulkan" {
		flags[1] = "vulkan"
	} else if u.amdTarget != "" {
		flags[1] = "amd"
	}
	if u.route == "ptx" {
		flags = append(flags, "--nocompile")
	}
	if u.unified {
		flags = append(flags, "--uma", "on")
	}
	return flags
}

func (u *user) startTwice(ctx context.Context, model string) error {
	var answers []string
	for _, which := range []string{"first", "second"} {
		var said strings.Builder
		command := exec.CommandContext(ctx, model, append(u.onGPU(), "-p", "Hello", "-n", "2", "--temp", "0", "-c", "512")...)
		command.Stderr = &said
		start := time.Now()
		answer, err := command.Output()
		fmt.Printf("-- the %s start took %.1f s\n%s", which, time.Since(start).Seconds(), &said)
		if err != nil {
			return err
		}
		if answers = append(answers, string(answer)); len(answers) > 1 && strings.Contains(said.String(), "compiling") {
			return errors.New("the second start compiled again")
		}
	}
	if answers[0] != answers[1] {
		return fmt.Errorf("the two starts answered %q and %q", answers[0], answers[1])
	}
	doctor := exec.CommandContext(ctx, model, append(u.onGPU(), "doctor")...)
	doctor.Stdout, doctor.Stderr = os.Stdout, os.Stderr
	return doctor.Run()
}

// compare has clients ask a GPU's server at once, with prompts of some multiple of
// the usual length, and then asks the CPU about each token of their answers.
func (u *user) compare(ctx context.Context, model string, clients, multiple int, flags ...string) error {
	// Rounding to 8 bits alone gives about 0.01, and a wrong kernel about 1.
	const limit = 0.05
	length, tokens := 200*multiple, 8
	if u.small {
		length, tokens = 5*multiple, 2
	}
	common := []string{"-np", "8", "-c", "8192"}
	gpu, err := serve(ctx, model, slices.Concat(u.onGPU(), common, flags))
	if err != nil {
		return err
	}
	defer gpu.stop()
	if !gpu.confined() {
		return errors.New("the server is not confined")
	}
	prompts, answers, failures := make([][]int, clients), make([]completion, clients), make([]error, clients)
	var group sync.WaitGroup
	for i := range clients {
		for j := range length + 3*i {
			prompts[i] = append(prompts[i], (i+1)*(j+1)*7919%256)
		}
		group.Go(func() { answers[i], failures[i] = gpu.complete(ctx, prompts[i], tokens) })
	}
	group.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}

	cpu, err := serve(ctx, model, append(common, "--gpu", "disable"))
	if err != nil {
		return err
	}
	defer cpu.stop()
	var sum float64
	for i, answer := range answers {
		for _, got := range answer.Steps {
			want, err := cpu.complete(ctx, prompts[i], 1)
			if err != nil {
				return err
			}
			sum += divergence(want.Steps[0], got)
			prompts[i] = append(prompts[i], got.ID)
		}
	}
	mean := sum / float64(clients*tokens)
	fmt.Printf("confined; %.0f prompt tokens a second; a mean KL divergence of %.2g from the CPU\n", answers[0].Timings.PromptRate, mean)
	if within := mean < limit; !within {
		return fmt.Errorf("the answers differ from the CPU's: the limit is %g", limit)
	}
	return nil
}

// divergence is the KL divergence over the CPU's likeliest tokens, scaled to their
// share of the probability, since a random model spreads it over thousands.
func divergence(want, got step) float64 {
	logprobs := map[int]float64{}
	for _, c := range got.Top {
		logprobs[c.ID] = c.Logprob
	}
	var sum, share float64
	for _, p := range want.Top[:candidates/2] {
		q, listed := logprobs[p.ID]
		if !listed {
			q = got.Top[candidates-1].Logprob
		}
		sum += math.Exp(p.Logprob)*(p.Logprob-q-1) + math.Exp(q)
		share += math.Exp(p.Logprob)
	}
	return sum / share
}
