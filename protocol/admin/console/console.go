// Package console serves the web console: static files that know the broker
// only through its HTTP API, and so hold no secret and need no login.
//
// The scripts are ES modules that browsers run as they are. assets/main.js is
// the place to start reading; `make types` checks their JSDoc types.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed index.html assets
var files embed.FS

// policy lets the page load its own files and call its own API, and no more. With
// Trusted Types and no policy to make them, no string can be parsed as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Serve answers for the page, at /, and for its files, below /assets/.
func Serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "index.html"
	}
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Referrer-Policy", "same-origin")
	http.ServeFileFS(w, r, files, name)
}
