package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// testCertificate saves httptest's certificate for 127.0.0.1, and returns a client that trusts it.
func testCertificate(t *testing.T) (certificateFile, keyFile string, client *http.Client) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	return harness.File(t, "cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
		harness.File(t, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func TestAServerAsItIsDeployed(t *testing.T) {
	t.Parallel()
	certificate, key, client := testCertificate(t)
	keys := harness.File(t, "keys.txt", []byte("\uFEFFfirst\r\n# retired\r\n \t#\r\n\r\nsecond\r\n"))
	process := harness.Command{Path: harness.Bundle(t, tiny), Env: []string{"LLAMA_API_KEY=third"}, Args: with(greedy,
		"--server", "--port", "0", "--api-prefix", "llm/", "--log-format", "json",
		"--api-key-file", keys, "--ssl-cert-file", certificate, "--ssl-key-file", key,
	)}.Start(t)
	url := process.Await(t, &process.Stderr, `listening on (https://127\.0\.0\.1:\d+/llm)\s`)[1]
	post := func(key, body string) *http.Response {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/completion", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
	for key, want := range map[string]int{"first": 200, "second": 200, "third": 200, "# retired": 401, "#": 401, "": 401} {
		response := post(key, `{"prompt":"confidential","n_predict":1}`)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("the key %q got %s", key, response.Status)
		}
	}
	if runtime.GOOS == "windows" {
		return // it has no SIGTERM
	}

	response := post("first", `{"prompt":"confidential","n_predict":1500,"stream":true}`)
	defer response.Body.Close()
	process.Send(t, syscall.SIGTERM)
	if stream, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(stream), `"predicted_n":1500`) {
		t.Errorf("SIGTERM cut the stream short: %v", err)
	}
	result := process.Wait(t)
	result.OK(t)
	if log := result.Stderr; strings.Count(log, `"msg":"request"`) != 7 || strings.Contains(log, "confidential") || strings.Contains(log, "second") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestAServerThatWouldBeUnsafeDoesNotStart(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, "--server", "--port", "0")
	certificate, _, _ := testCertificate(t)
	harness.Run(t, bundle, "--api-key", "").Refused(t, 1, "--api-key holds no key")
	harness.Run(t, bundle, "--api-key-file", harness.File(t, "keys", []byte("# none\n"))).Refused(t, 1, "holds no key")
	for variable, want := range map[string]string{"LLAMA_API_KEY": "holds no key", "LLAMA_ARG_API_KEY_FILE": "names no file"} {
		harness.Command{Path: bundle, Env: []string{variable + "="}}.Run(t).Refused(t, 1, variable+" "+want)
	}
	harness.Run(t, bundle, "--api-key-file", "missing").Refused(t, 1, `cannot read "missing"`)
	harness.Run(t, bundle, "--ssl-cert-file", certificate).Refused(t, 1, "--ssl-key-file")
	harness.Run(t, bundle, "--ssl-cert-file", certificate, "--ssl-key-file", certificate).Refused(t, 1, "not a PEM certificate and its")
	harness.Run(t, bundle, "--api-prefix", "//example.com").Refused(t, 2, "want a path")
}

func TestAnUnreadLogStallsNoRequest(t *testing.T) {
	t.Parallel()
	log, logWriter, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	defer logWriter.Close()
	process := harness.Command{Path: harness.Bundle(t, tiny), Args: []string{"--server", "--port", "0"}, Stderr: logWriter}.Start(t)
	go io.CopyN(&process.Stderr, log, 1<<10) //nolint:errcheck // Listening fails if the first lines are missing
	server := process.Listening(t)
	for range 2000 { // the records overflow the pipe and the server's queue
		tokenize(t, server, "")
	}
}

func TestAPublisherLocksTheSystemPromptAndCapsReplies(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, "...", "-sys", "PACKED", "--lock-system-prompt", "--max-predict", "3")
	server := harness.Serve(t, bundle, "-sys", "OWN", "--lock-system-prompt=false", "--max-predict", "0")
	user := harness.JSON{"role": "user", "content": "Hi"}
	own := []harness.JSON{{"role": "system", "content": "OWN"}, user, {"role": "developer", "content": "OWN"}}
	for _, body := range []harness.JSON{{"messages": own}, {"messages": own[1:2], "chat_template_kwargs": harness.JSON{"messages": own}}} {
		if _, prompt := server.Fetch(t, "/apply-template", body); strings.Contains(prompt, "OWN") {
			t.Errorf("got %s", prompt)
		}
	}
	for path, c := range map[string]struct {
		body harness.JSON
		want string
	}{
		"/apply-template":      {harness.JSON{"messages": own}, "PACKED"},
		"/v1/chat/completions": {harness.JSON{"messages": own, "max_tokens": 50}, `"completion_tokens":3`},
		"/v1/messages":         {harness.JSON{"system": "OWN", "messages": own[1:2], "min_tokens": 50}, `"output_tokens":3`},
		"/v1/responses":        {harness.JSON{"instructions": "OWN", "input": "Hi"}, `"output_tokens":3`},
		"/api/generate":        {harness.JSON{"system": "OWN", "prompt": "Hi", "options": harness.JSON{"ignore_eos": true}}, `"eval_count":3`},
	} {
		c.body["ignore_eos"] = true
		response := server.Request(t, path, c.body)
		answer, _ := io.ReadAll(response.Body)
		if response.Body.Close(); !strings.Contains(string(answer), c.want) || response.Header.Get("Mkbundle-Ignored") != "system" {
			t.Errorf("%s: got %s, and %q left out", path, answer, response.Header.Get("Mkbundle-Ignored"))
		}
	}
	for _, path := range []string{"/completion", "/v1/completions", "/api/generate"} {
		if status, answer := server.Fetch(t, path, harness.JSON{"prompt": "Hi", "raw": true}); status != http.StatusForbidden {
			t.Errorf("%s: got %d %s", path, status, answer)
		}
	}
}
