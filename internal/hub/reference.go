package hub

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// A Reference names a repository at some revision, and perhaps a part of it.
type Reference struct {
	// Repository is OWNER/NAME. Revision is a branch, a Git tag or a commit, and empty for main.
	Repository, Revision string
	// Path is a file or a folder, and Tag a word in a file's name. Both may be empty.
	Path, Tag string
}

const (
	prefix         = "hf:"
	addressPattern = `^(?i:https?://)?(?i:(?:www\.)?(?:huggingface|hf)\.co)/`
)

// IsReference reports whether a text is meant for ParseReference.
func IsReference(text string) bool {
	return strings.HasPrefix(text, prefix) || regexp.MustCompile(addressPattern).MatchString(text)
}

// ParseReference reads hf:OWNER/REPO[@REVISION][:TAG][/PATH], or the address of a page or a file on the hub.
func ParseReference(text string) (r Reference, err error) {
	rest, isShort := strings.CutPrefix(text, prefix)
	rest = strings.TrimPrefix(rest, "//") // as huggingface_hub's file system writes it
	if host := regexp.MustCompile(addressPattern).FindString(rest); host != "" {
		rest, isShort = shorten(rest[len(host):]), true
	}
	// Only a revision of these two kinds may have slashes that are not written as %2F.
	const revision = `(?:@(refs/(?:pr|convert)/[\w-]+|[^/:@]+))?`
	m := regexp.MustCompile(`(?s)^(\w[\w.-]*/\w[\w.-]*)` + revision + `(?::([^/@]*))?` + revision + `(?:/(.*?))?/?$`).FindStringSubmatch(rest)
	if m != nil {
		r = Reference{Repository: m[1], Tag: m[3], Path: m[5]}
		r.Revision, err = url.PathUnescape(cmp.Or(m[2], m[4]))
	}
	if !isShort || m == nil || err != nil || m[2] != "" && m[4] != "" || strings.Contains(r.Revision, "..") || r.Revision == "." {
		return Reference{}, fmt.Errorf("%.200q names no repository; write hf:OWNER/REPO, and after it any @REVISION, and :TAG or /FILE", text)
	}
	if r.Revision == mainBranch {
		r.Revision = ""
	}
	if r.Tag == "latest" { // what Ollama adds to a name without a tag
		r.Tag = ""
	}
	return r, nil
}

// shorten rewrites what follows the host in an address as what follows "hf:".
func shorten(address string) string {
	address, _, _ = strings.Cut(address, "#")
	address, query, _ := strings.Cut(address, "?")
	var file string
	if m := regexp.MustCompile(`^([^/]+/[^/]+)/(?:blob|resolve|raw|tree|commit)/(refs/(?:pr|convert)/[\w-]+|[^/]+)(.*)$`).FindStringSubmatch(address); m != nil {
		address, file = m[1]+"@"+m[2], m[3]
	}
	if unescaped, err := url.PathUnescape(file); err == nil {
		file = unescaped
	}
	// A model's page shows a GGUF file's details in this way.
	if values, _ := url.ParseQuery(query); values.Has("show_file_info") {
		address, file = strings.TrimSuffix(address, "/"), "/"+values.Get("show_file_info")
	}
	return address + file
}

// String writes the reference as ParseReference reads it.
func (r Reference) String() string {
	text := prefix + r.Repository
	if r.Revision != "" {
		text += "@" + strings.NewReplacer(":", "%3A", "@", "%40").Replace(url.PathEscape(r.Revision))
	}
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Path != "" {
		text += "/" + r.Path
	}
	return text
}
