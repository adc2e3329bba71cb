package flags

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"mkbundle/runtime/internal/server"
)

const (
	parallelSpellings = "-np --parallel"

	defaultParallel = 8
	maxParallel     = 256
	keyVariable     = "LLAMA_API_KEY"
	keyFileVariable = "LLAMA_ARG_API_KEY_FILE"
)

type serverOptions struct {
	Host, Alias    string
	Port           int
	NoLog, JSONLog bool

	prefix                 string
	parallel, timeout      int
	hosts, origins, keys   []string
	keyFile                Text
	tlsCertificate, tlsKey Text
	noPage                 bool
}

func (o *serverOptions) define(g *flagGroup) {
	o.Host = "127.0.0.1"
	g.Func(g.spelled("--host"), "listen on `ADDRESS`; 0.0.0.0 is every interface (default: "+o.Host+")", o.setHost)
	g.integer(&o.Port, "--port", 8080, 0, 65535, "listen on port `N`; 0 picks a free one")
	g.integer(&o.parallel, parallelSpellings, 0, -1, maxParallel, fmt.Sprintf("run at most `N` requests at once (default: %d)", defaultParallel))
	g.StringVar(&o.Alias, g.spelled("-a --alias"), "", "call the model `NAME` in answers")
	g.StringArrayVar(&o.keys, g.spelled("--api-key"), nil, "require one of the keys in `LIST` (default: $"+keyVariable+")")
	g.Func(g.spelled("--api-key-file"), "require one of the keys in `FILE`, which has one on each line", o.keyFile.setFile)
	g.Func(g.spelled("--ssl-cert-file"), "serve HTTPS with the PEM certificate chain in `FILE`", o.tlsCertificate.setFile)
	g.Func(g.spelled("--ssl-key-file"), "read that certificate's private key from `FILE`", o.tlsKey.setFile)
	g.Func(g.spelled("--url-prefix --api-prefix"), "put `PATH` before every route", o.setPrefix)
	g.StringSliceVar(&o.origins, g.spelled("--cors-origins"), nil, "let web pages from the origins in `LIST` call the server; * is a wildcard")
	g.StringSliceVar(&o.hosts, g.spelled("--allowed-hosts"), nil, "also answer to the host names in `LIST`; * allows all")
	g.integer(&o.timeout, "-to --timeout", int(server.DefaultTimeout/time.Second), 1, unbounded, "drop a client that takes `N` seconds to send a request or read an answer")
	g.BoolVar(&o.noPage, g.spelled("--no-webui --no-ui"), false, "leave out the web page")
	g.Func(g.spelled("--log-format"), "log requests in `FORMAT`: text or json (default: text)", o.setLogFormat)
	g.BoolVar(&o.NoLog, g.spelled("--log-disable"), false, "log no requests")
}

func (o *serverOptions) setHost(host string) error {
	// An empty host means every interface, which an unset variable must not bring about.
	if host == "" {
		return errors.New("want an address, such as 127.0.0.1, or 0.0.0.0 for every interface")
	}
	o.Host = host
	return nil
}

func (o *serverOptions) setPrefix(prefix string) error {
	o.prefix = strings.TrimSuffix("/"+strings.TrimPrefix(prefix, "/"), "/")
	if !regexp.MustCompile(`^(/[\w~-][\w.~-]*)*$`).MatchString(o.prefix) {
		return errors.New("want a path of letters, digits and dashes, such as /llm")
	}
	return nil
}

func (o *serverOptions) setLogFormat(format string) error {
	if o.JSONLog = format == "json"; !o.JSONLog && format != "text" {
		return errors.New("want text or json")
	}
	return nil
}

// Read returns the server's options, with what the files that its flags name hold.
func (o *serverOptions) Read(ctx context.Context, from Files) (server.Options, error) {
	options := server.Options{
		AllowedHosts: o.hosts, AllowedOrigins: o.origins, Prefix: o.prefix, NoPage: o.noPage, Timeout: time.Duration(o.timeout) * time.Second,
	}
	var err error
	if options.Keys, err = o.apiKeys(ctx, from); err == nil {
		options.Certificate, err = o.certificate(ctx, from)
	}
	return options, err
}

// apiKeys fails where a key was meant and none is there, as with an unset
// variable: the server would be open. No message shows a key.
func (o *serverOptions) apiKeys(ctx context.Context, from Files) ([]string, error) {
	source, lists := "--api-key", o.keys
	if list, isSet := os.LookupEnv(keyVariable); isSet && len(lists) == 0 && (list != "" || !o.keyFile.given) {
		source, lists = keyVariable, []string{list}
	}
	var keys []string
	var err error
	if len(lists) > 0 {
		if keys, err = cleanKeys(source, strings.Split(strings.Join(lists, ","), ",")); err != nil {
			return nil, err
		}
	}
	if file, isSet := os.LookupEnv(keyFileVariable); isSet && file == "" && len(keys) == 0 && !o.keyFile.given {
		return nil, fmt.Errorf("%s names no file; give one, or leave it out to serve without keys", keyFileVariable)
	}
	if !o.keyFile.given {
		return keys, nil
	}
	text, err := o.keyFile.Read(ctx, from)
	if err != nil {
		return nil, err
	}
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") })
	more, err := cleanKeys(fmt.Sprintf("--api-key-file %q", o.keyFile.value), lines)
	return append(keys, more...), err
}

func cleanKeys(source string, entries []string) (keys []string, err error) {
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); strings.ContainsFunc(entry, unicode.IsControl) {
			return nil, fmt.Errorf("%s has a key with a control character, which no client could send", source)
		} else if entry != "" {
			keys = append(keys, entry)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key; give one, or leave it out to serve without keys", source)
	}
	return keys, nil
}

// certificate returns nil if the server is not to speak TLS.
func (o *serverOptions) certificate(ctx context.Context, from Files) (*tls.Certificate, error) {
	if o.tlsCertificate.given != o.tlsKey.given {
		return nil, errors.New("HTTPS needs both --ssl-cert-file and --ssl-key-file")
	}
	if !o.tlsKey.given {
		return nil, nil
	}
	chain, err := o.tlsCertificate.Read(ctx, from)
	if err != nil {
		return nil, err
	}
	key, err := o.tlsKey.Read(ctx, from)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%q and %q are not a PEM certificate and its unencrypted key: %w", o.tlsCertificate.value, o.tlsKey.value, err)
	}
	return &certificate, nil
}
