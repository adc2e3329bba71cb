package server

import (
	"io/fs"
	"net/http"
	"path"

	"mkbundle/embedded"
	"mkbundle/runtime/internal/markdown"
)

// pageTypes stands in for package mime, which would read the system's files.
var pageTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// pageFiles returns the answers for the web page's files, by their paths.
func pageFiles() map[string]answerFunc {
	page := embedded.Web()
	answers := map[string]answerFunc{"/": withGreeting(pageFile(page, "index.html"))}
	_ = fs.WalkDir(page, ".", func(name string, _ fs.DirEntry, err error) error { // embedded files cannot fail
		if pageTypes[path.Ext(name)] != "" {
			answers["/"+name] = pageFile(page, name)
		}
		return err
	})
	return answers
}

func pageFile(page fs.FS, name string) answerFunc {
	return func(_ *Model, _ *object, out *response) error {
		data, err := fs.ReadFile(page, name)
		if err != nil {
			return err
		}
		header := out.writer.Header()
		header.Set("Content-Type", pageTypes[path.Ext(name)])
		header.Set("Content-Security-Policy", embedded.WebPolicy)
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache") // the next bundle on this port may have another page
		return out.sendBytes(http.StatusOK, data)
	}
}

const (
	maxMarkdownBytes = 256 << 10
	// markdownCost is the memory that a byte of the densest Markdown takes as trees and as JSON.
	markdownCost = 384
)

// parseMarkdown gives the page a reply as a tree, so that it needs no parser and never handles HTML.
func parseMarkdown(_ *Model, body *object, out *response) error {
	text := body.requiredText("text")
	if len(text) > maxMarkdownBytes {
		body.reject("text", "is over the limit of %d KiB", maxMarkdownBytes>>10)
	}
	if body.err != nil {
		return body.err
	}
	if err := out.account.hold(len(text) * markdownCost); err != nil {
		return err
	}
	return out.sendStatus(http.StatusOK, fields{"blocks": markdown.Parse(text)})
}

func refusePage(*Model, *object, *response) error {
	return refuse(http.StatusNotFound, "this server has no web page; chat is at /v1/chat/completions")
}

func redirectTo(location string) answerFunc {
	return func(_ *Model, _ *object, out *response) error {
		out.writer.Header().Set("Location", location)
		return out.sendBytes(http.StatusFound, nil)
	}
}
