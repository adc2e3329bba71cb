//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestEachPeerRunsAtItsFastestSetting(t *testing.T) {
	var args []string
	for i, cases := range []string{
		`*-rtr*) exit 1;; *"--repack 0 -fa 0"*) speed=11;; *--repack*) speed=12;;`,
		`*--repack*) exit 1;; *"-rtr 1 -fa 0"*) speed=13;; *-rtr*) speed=12;;`,
		`*-fa*) speed=9;;`,
		`*) exit 1;;`,
	} {
		path := filepath.Join(t.TempDir(), "llama-bench")
		script := fmt.Sprintf("#!/bin/sh\nspeed=10\ncase \"$*\" in %s esac\necho loaded; echo '[{\"avg_ts\": '$speed'.5}]'\n", cases)
		if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		args = append(args, fmt.Sprintf("peer%d=%s", i, path))
	}
	peers, err := findPeers(args)
	if err != nil {
		t.Fatal(err)
	}
	b, got := bench{peers: peers}, ""
	for _, r := range b.rivals(test{prompt: 1}) {
		speed, err := b.theirs(test{prompt: 1}, r)
		got += fmt.Sprintln(r.name, r.setting, speed, err)
	}
	if want := "peer0 `--repack 0` 12.5 <nil>\npeer1 `-rtr 1 -fa 0` 13.5 <nil>\npeer2 default 10.5 <nil>\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
