package cli

import (
	"cmp"
	"fmt"
	"strings"

	"mkbundle/runtime/internal/startup"
)

// describeFindings words a GPU's launch mode, its timings, and what was chosen from them.
func describeFindings(f *startup.Findings) (lines []string) {
	if f.Launching == "" {
		return nil
	}
	lines = append(lines, "launches: "+f.Launching)
	if f.Arithmetic != "" {
		lines = append(lines, "arithmetic: "+f.Arithmetic)
	}
	t := &f.Timings
	if !t.Known() {
		return append(lines, "not timed")
	}
	lines = append(lines,
		fmt.Sprintf("decode: %.1f GB/s, against the CPU's %.1f", t.GPU.Decode/1e9, t.Host.Decode/1e9),
		fmt.Sprintf("prefill: %.1f billion multiply-adds a second, against the CPU's %.1f", t.GPU.Prefill/1e9, t.Host.Prefill/1e9))
	if t.Upload > 0 {
		lines = append(lines, fmt.Sprintf("upload: %.1f GB/s", t.Upload/1e9))
	}
	for _, c := range t.Choices {
		var variants []string
		for _, v := range c.Variants {
			text := fmt.Sprintf("%s %.3f ms", v.Name, 1e3*v.Seconds)
			switch v.Name {
			case cmp.Or(f.Variants[c.Name], c.Variants[0].Name):
				text += " (chosen)"
			case f.Rejected[c.Name]:
				text += " (failed the self-test)"
			}
			variants = append(variants, text)
		}
		lines = append(lines, c.Name+": "+strings.Join(variants, ", "))
	}
	return lines
}
