package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestOnlyLinkedNoticesAreGatheredAndEachTextOnce(t *testing.T) {
	root := t.TempDir()
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"a/LICENSE": "Common.", "a/NOTICE": "Noted.", "a/license.go": "Code.", "a/used/LICENSE.txt": "Nested.", "a/used/deep/x.go": "",
		"a/unused/LICENSE": "Unused.", "b/COPYING": "Common.\r\n", "c/x.go": "", "LICENSE": "Outside.",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	in := func(module, folder string) linked {
		return linked{module, filepath.Join(root, module), filepath.Join(root, module, folder)}
	}
	text, err := gather([]linked{in("a", "used/deep"), in("a", ""), in("b", "")})
	for part, want := range map[string]int{
		"Common.": 1, "a: LICENSE\nb: COPYING\n": 1, "Noted.": 1, "a/used: LICENSE.txt": 1, "Nested.": 1, "Code.": 0, "Unused.": 0, "Outside.": 0,
	} {
		if got := strings.Count(text, part); got != want || err != nil {
			t.Errorf("%q occurs %d times, want %d (%v)", part, got, want, err)
		}
	}
	if _, err := gather([]linked{in("c", "")}); err == nil || !strings.Contains(err.Error(), "c has no licence") {
		t.Errorf("without a licence: %v", err)
	}
}
