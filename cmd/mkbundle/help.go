package main

import "fmt"

const overview = `mkbundle packs a language model and its runtime into one executable.

Usage:
  mkbundle create MODEL -o model.bin [-- DEFAULT ARGUMENTS]
  mkbundle run MODEL [ARGUMENTS]     run a model without packing it
  mkbundle help [COMMAND]
  mkbundle version

` + modelHelp + `
Example:
  mkbundle create hf:HuggingFaceTB/SmolLM2-360M-Instruct -o model.bin
  ./model.bin chat
  ./model.bin --server
`

const modelHelp = `MODEL is one of:
  FILE.gguf             a GGUF file
  FOLDER                a Hugging Face model in safetensors, which is converted
  hf:OWNER/REPO[/FILE]  either of those, downloaded from Hugging Face
`

const environmentHelp = `Environment:
  HF_TOKEN        the access token for gated and private models
  HF_ENDPOINT     a mirror of Hugging Face
  HF_HUB_OFFLINE  1 uses only what is in the cache
  HTTPS_PROXY, HTTP_PROXY, NO_PROXY
  MKBUNDLE_CACHE  where downloads are kept (default: mkbundle in your cache folder)
`

func help(command string) error {
	var text string
	switch command {
	case "", "help", "version":
		text = overview
	case "create":
		text = `Usage: mkbundle create MODEL -o FILE [OPTIONS] [-- DEFAULT ARGUMENTS]

Packs a model into one executable. Arguments after -- become the bundle's
defaults, and those given when it is run override them.

` + modelHelp + "\nOptions:\n" + new(createOptions).flags().FlagUsagesWrapped(80) + "\n" + environmentHelp
	case "run":
		text = `Usage: mkbundle run [OPTIONS] MODEL [ARGUMENTS]

Runs a model as its bundle would run. "mkbundle run MODEL --help" lists the
arguments. A converted model is kept in the cache for the next run.

` + modelHelp + "\nOptions, before MODEL:\n" + runFlags(new(quantFlag)).FlagUsagesWrapped(80) + "\n" + environmentHelp
	default:
		return unknownCommand(command)
	}
	_, err := fmt.Print(text)
	return err
}

func unknownCommand(command string) error {
	return usagef("unknown command %q; the commands are create, run, help and version", command)
}
