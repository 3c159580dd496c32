package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Serve(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func TestFilesAreServedWithTheirTypeUnderThePolicy(t *testing.T) {
	for target, want := range map[string]string{
		"/": "text/html", "/assets/main.js": "javascript", "/assets/styles/base.css": "text/css", "/assets/logo.svg": "image/svg+xml",
	} {
		w := get(target)
		if got := w.Header().Get("Content-Type"); w.Code != http.StatusOK || !strings.Contains(got, want) {
			t.Errorf("%s is %d %s, want %s", target, w.Code, got, want)
		}
		if got := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, "default-src 'none';") || strings.Contains(got, "unsafe") {
			t.Errorf("%s has the policy %q", target, got)
		}
	}
}

func TestOnlyFilesAreServed(t *testing.T) {
	for _, target := range []string{"/assets", "/assets/", "/assets/pages", "/assets/none.js", "/assets/%2e%2e/console.go", "/tsconfig.json"} {
		if w := get(target); w.Code != http.StatusNotFound {
			t.Errorf("%s is %d, want 404", target, w.Code)
		}
	}
}

// A module that is missing stops the whole console, and one that nothing imports is dead weight.
func TestEveryFileIsReachedFromThePage(t *testing.T) {
	reference := regexp.MustCompile(`(?:href|src)="([^"]+)"|from '([^']+)'`)
	reached := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if reached[name] {
			return
		}
		reached[name] = true
		text, err := files.ReadFile(name)
		if err != nil {
			t.Error(err)
		}
		for _, found := range reference.FindAllStringSubmatch(string(text), -1) {
			visit(path.Join(path.Dir(name), found[1]+found[2]))
		}
	}
	visit("index.html")
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !reached[name] {
			t.Errorf("nothing refers to %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
