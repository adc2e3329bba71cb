// This program uses the library from another module. It continues a text, and says what that ran on.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"

	"mkbundle/runtime"
	"mkbundle/runtime/llm"
)

func main() {
	runtime.ExitIfProbe()
	if len(os.Args) < 2 {
		return
	}
	ctx := context.Background()
	models, err := llm.Open(ctx, os.Args[1], llm.Options{Context: 64, GPU: len(os.Args) > 2})
	if err != nil {
		log.Fatal(err)
	}
	for chunk, err := range models.Complete(ctx, "Once", llm.Settings{MaxTokens: 3, Temperature: new(0.0)}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(chunk.Text)
	}
	health := httptest.NewRecorder()
	models.Handler().ServeHTTP(health, httptest.NewRequest("GET", "/health", nil))
	fmt.Print("\n", health.Body)
	// A confined process could start no other.
	if err := exec.Command(os.Args[0]).Run(); err != nil {
		log.Fatal(err)
	}
	if err := models.Close(); err != nil {
		log.Fatal(err)
	}
}
