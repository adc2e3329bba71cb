package server

import (
	"io/fs"
	"net/http"
	"path"

	"mkbundle/embedded"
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

func refusePage(*Model, *object, *response) error {
	return refuse(http.StatusNotFound, "this server has no web page; chat is at /v1/chat/completions")
}

func redirectTo(location string) answerFunc {
	return func(_ *Model, _ *object, out *response) error {
		out.writer.Header().Set("Location", location)
		return out.sendBytes(http.StatusFound, nil)
	}
}
