package suggest

import "testing"

func TestClosest(t *testing.T) {
	candidates := []string{"-n", "--port", "--server", "--ctx-size", "chat"}
	for word, want := range map[string]string{
		"--prot": "--port", "-port": "--port", "serve": "--server", "--CTX-": "--ctx-size", "--ctxsise": "--ctx-size", "--n": "-n",
		"-x": "", "hello": "", "": "",
	} {
		if got := Closest(word, candidates); got != want {
			t.Errorf("%q gave %q, want %q", word, got, want)
		}
	}
}
