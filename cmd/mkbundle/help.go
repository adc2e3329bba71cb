package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/internal/source"
	"mkbundle/internal/suggest"
)

const overview = `mkbundle packs a language model and its runtime into one executable.

Usage:
  mkbundle create MODEL... -o model.bin [-- DEFAULT ARGUMENTS]
  mkbundle run MODEL [ARGUMENTS]     run a model without packing it
  mkbundle inspect BUNDLE            show what is in a bundle, without running it
  mkbundle verify BUNDLE             check every byte, and with --key the signature
  mkbundle extract BUNDLE            copy its files out
  mkbundle update BUNDLE             renew its runtime, settings or models
  mkbundle licenses                  print the notices of the code by others in it
  mkbundle help [COMMAND]
  mkbundle version

` + modelHelp + `
Example:
  mkbundle create hf:HuggingFaceTB/SmolLM2-360M-Instruct -o model.bin
  ./model.bin chat
  ./model.bin --server
`

const modelHelp = `MODEL is one of:
  FILE                  a GGUF file or a part of one, a bundle or a llamafile
  FILE@MEMBER           one of several models in a bundle or a llamafile
  FOLDER                a Hugging Face model in safetensors, which is converted
  hf:OWNER/REPO[/FILE]  safetensors, a GGUF file or a llamafile on Hugging Face
  hf:OWNER/REPO:TAG     the GGUF file there with TAG in its name, such as Q4_K_M
  ollama:NAME[:TAG]     a model in Ollama's local store, with its settings
REPO@REVISION takes a branch, tag or commit. A pasted address of the hub works
too, and so does llama.cpp's -hf OWNER/REPO[:TAG], with any -hff FILE.
`

const environmentHelp = `Environment:
  HF_TOKEN        the access token (default: that of "hf auth login")
  HF_HOME         huggingface_hub's folder, whose downloads are reused
  HF_ENDPOINT     a mirror of Hugging Face
  HF_HUB_OFFLINE  1 uses only what is in the cache
  HTTPS_PROXY, HTTP_PROXY, NO_PROXY
  OLLAMA_MODELS   Ollama's store (default: ~/.ollama/models)
  MKBUNDLE_CACHE  where downloads are kept (default: mkbundle in your cache folder)
`

func help(command string) error {
	var text string
	switch command {
	case "", "help", "licenses", "version":
		text = overview
	case "create":
		text = `Usage: mkbundle create [NAME=]MODEL... -o FILE [OPTIONS] [-- DEFAULT ARGUMENTS]

Packs models into one executable. Arguments after -- become the bundle's
defaults, and those given when it is run override them. A request chooses among
several models by NAME:

  mkbundle create talk=chat.gguf vectors=hf:OWNER/EMBEDDER -o team.bin

` + modelHelp + options(new(createOptions).flags()) + "\n" + environmentHelp
	case "run":
		text = `Usage: mkbundle run [OPTIONS] MODEL [ARGUMENTS]

Runs a model as its bundle would run. "mkbundle run MODEL --help" lists the
arguments. A converted model is kept in the cache for the next run.

` + modelHelp + "\nOptions, before MODEL:\n" + runFlags(new(source.Options)).FlagUsagesWrapped(80) + "\n" + environmentHelp
	case "inspect":
		text = "Usage: mkbundle inspect BUNDLE [OPTIONS]\n\nShows what a bundle says of itself. It is neither run nor verified.\n" +
			options(inspectFlags(new(bool)))
	case "verify":
		text = "Usage: mkbundle verify BUNDLE [OPTIONS]\n\nChecks every byte of a bundle, without running it.\n" +
			options(verifyFlags(new(string)))
	case "extract":
		text = `Usage: mkbundle extract BUNDLE [MEMBER...] [OPTIONS]

Verifies a bundle and copies its members, or those named, into a folder. A
model's name stands for its weights. No file is overwritten.
` + options(extractFlags(new(string)))
	case "update":
		text = `Usage: mkbundle update BUNDLE [[NAME=]MODEL...] [OPTIONS] [-- DEFAULT ARGUMENTS]

Gives a bundle this version's runtime and kernels, and whatever the options name.
A MODEL is added, or replaces the one with its NAME. All else stays. Arguments
after -- replace the old defaults.
` + options(new(updateOptions).flags())
	default:
		return unknownCommand(command)
	}
	_, err := fmt.Print(text)
	return err
}

func options(flags *pflag.FlagSet) string { return "\nOptions:\n" + flags.FlagUsagesWrapped(80) }

func unknownCommand(command string) error {
	if closest := suggest.Closest(command, append(slices.Sorted(maps.Keys(commands())), "help", "licenses", "version")); closest != "" {
		return usagef("unknown command %q; did you mean %s?", command, closest)
	}
	return usagef("unknown command %q; the commands are create, run, inspect, verify, extract, update, licenses, help and version", command)
}
