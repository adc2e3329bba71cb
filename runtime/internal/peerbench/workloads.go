package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"mkbundle/internal/testkit/testmodel"
)

// documented are the models of docs/evidence/performance.md.
var documented = []string{
	"hf:HuggingFaceTB/SmolLM2-1.7B-Instruct,Q4_K_M",
	"hf:HuggingFaceTB/SmolLM2-1.7B-Instruct,Q4_0",
	"hf:HuggingFaceTB/SmolLM2-1.7B-Instruct,Q8_0",
	"hf:HuggingFaceTB/SmolLM2-135M-Instruct,Q8_0@4096",
	"qwen3-1.7b", "qwen3.5-2b", "qwen3-30b-a3b", "gpt-oss-20b",
	"qwen3-1.7b,IQ3_S,8", "qwen3-1.7b,IQ3_XXS,8", "qwen3-1.7b,IQ2_S,8", "qwen3-1.7b,IQ2_XS,8", "qwen3-1.7b,IQ2_XXS,8",
	"qwen3-1.7b,IQ1_S,8", "qwen3-1.7b,IQ1_M,8", "qwen3-1.7b,TQ2_0,8", "qwen3-1.7b,TQ1_0,8",
	"qwen3-1.7b,Q2_0,8", "qwen3-1.7b,Q1_0,8", "qwen3-1.7b,NVFP4,8", "qwen3-1.7b,F8_E4M3,8",
}

// A workload is a model, and how many tokens are in its context before each test.
type workload struct {
	name, path string
	depth      int
}

// prepare returns the workload that an argument names. A model that is no GGUF yet is written into the folder.
func (b *bench) prepare(arg, folder string) (workload, error) {
	w := workload{path: filepath.Join(folder, "model.gguf")}
	if at := strings.LastIndexByte(arg, '@'); at >= 0 {
		if depth, err := strconv.Atoi(arg[at+1:]); err == nil {
			arg, w.depth = arg[:at], depth
		}
	}
	if strings.HasSuffix(arg, ".gguf") {
		w.name, w.path = strings.TrimSuffix(filepath.Base(arg), ".gguf"), arg
		return w, nil
	}
	source, rest, _ := strings.Cut(arg, ",")
	weights, layers, _ := strings.Cut(rest, ",")
	w.name = strings.TrimSpace(filepath.Base(source) + " " + weights)
	if strings.HasPrefix(source, "hf:") {
		return w, b.convert(source, weights, folder)
	}
	count := 0
	if layers != "" {
		var err error
		if count, err = strconv.Atoi(layers); err != nil {
			return w, fmt.Errorf("%q is no number of layers", layers)
		}
		w.name += ", " + layers + " layers"
	}
	options, err := testmodel.RealShape(source, weights, count)
	if err != nil {
		return w, err
	}
	return w, testmodel.WriteFile(w.path, options)
}

// convert leaves model.gguf in the folder.
func (b *bench) convert(model, quant, folder string) error {
	if quant == "" {
		return errors.New("give the quantization after a comma, such as Q8_0")
	}
	bundle := folder + ".bin"
	if _, err := output(b.mkbundle, "create", model, "--quant", strings.ToLower(quant), "--no-ptx", "-o", bundle); err != nil {
		return err
	}
	_, err := output(b.mkbundle, "extract", bundle, "-o", folder)
	return errors.Join(err, os.Remove(bundle))
}
