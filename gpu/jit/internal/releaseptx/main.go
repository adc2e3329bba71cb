// Command releaseptx compiles PTX for every weight type into the folder that
// package jit embeds. `make ptx` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"mkbundle/gpu/jit"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "releaseptx:", err)
		os.Exit(1)
	}
}

func run() error {
	optional := flag.Bool("optional", false, "without nvcc, leave the folder empty and succeed")
	if flag.Parse(); flag.NArg() != 1 {
		return errors.New("usage: releaseptx [-optional] FOLDER")
	}
	folder := flag.Arg(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	members, err := jit.PTXMembers(ctx, "", jit.Request{Recompile: true, Timeout: 30 * time.Minute, Progress: os.Stderr})
	if *optional && errors.Is(err, jit.ErrNoCompiler) {
		fmt.Fprintln(os.Stderr, "There is no nvcc, so PTX is left out: to use CUDA, the users of these builds will need its toolkit.")
	} else if err != nil {
		return err
	}
	stale, _ := filepath.Glob(filepath.Join(folder, "*.ptx.zst"))
	for _, file := range stale {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	defer encoder.Close()
	for name, ptx := range members {
		if err := os.WriteFile(filepath.Join(folder, path.Base(name)+".zst"), encoder.EncodeAll(ptx, nil), 0o644); err != nil {
			return err
		}
	}
	return nil
}
