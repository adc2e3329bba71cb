package embedded

import (
	"embed"
	"io/fs"
)

//go:embed web
var web embed.FS

// WebPolicy is the Content-Security-Policy to serve the page under. It is a
// second guard: the page itself never turns text into markup.
const WebPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Web returns the chat page: index.html, and the .js, .css and .svg files that
// it loads from assets/. Its URLs are relative, so its own must end in a slash.
func Web() fs.FS {
	page, err := fs.Sub(web, "web")
	if err != nil {
		panic(err) // The name is a valid constant.
	}
	return page
}
