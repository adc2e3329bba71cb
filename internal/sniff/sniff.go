// Package sniff recognises the files that people get in place of a model, and
// says what to do about each.
package sniff

import (
	"fmt"
	"strings"
)

// impostors are known by how they start, in lower case.
var impostors = []struct {
	prefixes []string
	what     string
	remedy   string
}{
	{[]string{"version https://git-lfs"}, "a Git LFS pointer", "run `git lfs pull` to fetch the real file"},
	{[]string{"<!doctype", "<html", "<head", "<body", "<!--", "<?xml"}, "an HTML page", "download the file itself (on Hugging Face, from its resolve/ address and not blob/)"},
	{[]string{`{"error`, "entry not found", "invalid username", "access to model", "repository not found"}, "a server's error message", "check the address and your access, then download it again"},
	{[]string{"\x1f\x8b", "\x28\xb5\x2f\xfd", "pk\x03\x04"}, "an archive or a PyTorch checkpoint", "unpack it, or get the model as GGUF or safetensors"},
	{[]string{"\x7felf", "mz", "\xcf\xfa\xed\xfe"}, "a program", "if it is a llamafile, it is incomplete or holds no model"},
	{[]string{"lmgg", "fmgg", "tjgg"}, "a model in the obsolete GGML format", "get the model as GGUF"},
	{[]string{"\x00\x00\x00\x00\x00\x00\x00\x00"}, "a run of zeros", "the download is incomplete"},
}

// Mistake explains why a file that starts with head is not of the named format.
func Mistake(head []byte, format string) error {
	head = head[:min(len(head), 256)]
	text := []byte(strings.TrimLeft(string(head), "\ufeff \t\r\n"))
	for i, character := range text {
		if 'A' <= character && character <= 'Z' { // ToLower would mangle binary data.
			text[i] += 'a' - 'A'
		}
	}
	for _, impostor := range impostors {
		for _, prefix := range impostor.prefixes {
			if strings.HasPrefix(string(text), prefix) {
				return fmt.Errorf("this is %s, not a %s file; %s", impostor.what, format, impostor.remedy)
			}
		}
	}
	return fmt.Errorf("not a %s file: it starts with %q", format, head[:min(len(head), 12)])
}
