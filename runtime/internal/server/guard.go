package server

import (
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A guard keeps the web pages that a user visits from using the server. A page
// can call it directly, which the Origin header shows, or point its own name at
// 127.0.0.1, which the Host header shows.
type guard struct {
	Options
	loopback bool // whether the server listens on loopback only
}

// admit refuses a foreign request, or sets the headers that let a browser
// show an allowed page the answer.
func (g *guard) admit(header http.Header, r *http.Request) error {
	// A server that is open to a network goes by names that we cannot know.
	checksHost := g.loopback || len(g.AllowedHosts) > 0
	if host := hostName(r.Host); checksHost && !isLoopback(host) && !listed(g.AllowedHosts, host, hostName) {
		return refuse(http.StatusForbidden, "the Host header %q is not a name of this server; to allow it, add it to --allowed-hosts", host)
	}

	header.Set("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" || strings.EqualFold(origin, "http://"+r.Host) || strings.EqualFold(origin, "https://"+r.Host) {
		return nil
	}
	if !listed(g.AllowedOrigins, origin, func(entry string) string { return strings.TrimSuffix(entry, "/") }) {
		return refuse(http.StatusForbidden, "pages from the origin %q may not call this server; to allow it, add it to --cors-origins", origin)
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if r.Method == http.MethodOptions {
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header["Access-Control-Allow-Headers"] = r.Header.Values("Access-Control-Request-Headers")
		header.Set("Access-Control-Max-Age", "600")
	}
	return nil
}

// hostName drops the port, the brackets of an IPv6 address and a final dot.
func hostName(host string) string {
	if _, err := netip.ParseAddr(host); err != nil {
		host = (&url.URL{Host: host}).Hostname()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// isLoopback includes the empty name of an HTTP/1.0 client, which no browser is.
func isLoopback(name string) bool {
	address, err := netip.ParseAddr(name)
	return err == nil && address.IsLoopback() || name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost")
}

func listed(list []string, name string, normalize func(string) string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		entry = strings.TrimSpace(entry)
		return entry == "*" || matches(strings.ToLower(normalize(entry)), strings.ToLower(name))
	})
}

// matches reports whether a name fits a pattern, in which * is any text without a slash.
func matches(pattern, name string) bool {
	literal := strings.NewReplacer(`\`, `\\`, "[", `\[`, "?", `\?`) // an IPv6 address has brackets
	matched, _ := path.Match(literal.Replace(pattern), name)
	return matched
}
