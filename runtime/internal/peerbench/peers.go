package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A peer is a program with llama-bench's flags and output, at some setting.
type peer struct {
	name, path string
	setting    setting
}

// A setting is flags beyond the defaults.
type setting []string

func (s setting) String() string {
	if len(s) == 0 {
		return "default"
	}
	return "`" + strings.Join(s, " ") + "`"
}

// findPeers takes arguments of the form [NAME=]PATH.
func findPeers(args []string) (peers []peer, err error) {
	for _, arg := range args {
		name, path, named := strings.Cut(arg, "=")
		if !named {
			path = name
		}
		if _, err := exec.LookPath(path); err != nil {
			return nil, err
		}
		peers = append(peers, peer{name: name, path: path})
	}
	return peers, nil
}

// options are worth a try: repacking as llama.cpp and ik_llama.cpp spell it, and flash attention.
var options = []setting{{"--repack", "0"}, {"-rtr", "1"}, {"-fa", "0"}}

// rivals returns the peers that can run a test, each with those options that it has and that make it faster.
func (b *bench) rivals(t test) (rivals []peer) {
	for _, best := range b.peers {
		fastest, err := b.theirs(t, best)
		if err != nil {
			fmt.Fprintf(os.Stderr, "peerbench: %s is left out of %s, %s: %v\n", best.name, t.name, t, err)
			continue
		}
		for _, option := range options {
			p := peer{best.name, best.path, slices.Concat(best.setting, option)}
			if speed, err := b.theirs(t, p); err == nil && speed > fastest {
				best, fastest = p, speed
			}
		}
		rivals = append(rivals, best)
	}
	return rivals
}

// averageSpeed finds tokens a second in a report, which may have lines of a log around its JSON.
var averageSpeed = regexp.MustCompile(`"avg_ts":\s*([^,\s}]+)`)

func (b *bench) theirs(t test, p peer) (float64, error) {
	out, err := output(p.path, slices.Concat([]string{"-m", t.path, "-o", "json"}, p.setting, b.flags(t))...)
	if err != nil {
		return 0, err
	}
	found := averageSpeed.FindSubmatch(out)
	if found == nil {
		return 0, errors.New(p.path + " printed no avg_ts")
	}
	return strconv.ParseFloat(string(found[1]), 64)
}
