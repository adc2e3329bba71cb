package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// A server that skips work must not get a figure.
func TestOnlyWholeWorkIsTimed(t *testing.T) {
	for ending, want := range map[string]string{
		`{"stop":true,"timings":{"prompt_n":32,"predicted_n":4}}`:             "",
		`{"stop":true,"timings":{"prompt_n":1,"predicted_n":4}}`:              "1 of 32 prompt tokens",
		`{"stop":true,"timings":{"prompt_n":32,"predicted_n":2}}`:             "generated 2 of 4",
		`{"stop":true,"timings":{"prompt_n":32,"predicted_n":4,"draft_n":3}}`: "drafted 3",
		`{"error":{"message":"device lost"}}`:                                 "device lost",
		`{"stop":false}`:                                                      "broke off",
	} {
		mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/tokenize" {
				fmt.Fprint(w, `{"tokens":[5,6,7]}`)
			} else {
				fmt.Fprintf(w, "data: {}\n\n: ping\n\ndata: %s\n\n", ending)
			}
		}))
		var output strings.Builder
		err := run(t.Context(), settings{clients: 2, prompt: 32, generate: 4, rounds: 2}, []string{mock.URL}, &output)
		mock.Close()
		if want == "" && (err != nil || !strings.Contains(output.String(), "1.00x")) || want != "" && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v and %q", ending, err, output.String())
		}
	}
}
