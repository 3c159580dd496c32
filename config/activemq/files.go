package activemq

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/magiconair/properties"

	"github.com/ferrymq/ferry/config/internal/document"
)

// readNamed returns the text of a properties file or login.config. It counts
// toward the limits of the XML, a value for each line, whenever it is read.
func (r *reader) readNamed(path string, namedAt document.Origin) (string, error) {
	if r.excess != nil {
		return "", r.excess
	}
	text, err := document.ReadText(path)
	r.parsedBytes += len(text)
	for line := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '\r' || c == '\n' }) {
		r.parsed += document.Weight(line)
	}
	switch {
	case r.parsedBytes > document.MaxFileBytes || errors.Is(err, document.ErrTooLarge):
		r.exhaust(namedAt, fmt.Errorf("%s takes the configuration past the limit of %d MiB", path, document.MaxFileBytes>>20))
	case r.parsed > document.MaxNodes:
		r.exhaust(namedAt, fmt.Errorf("%s takes the configuration past the limit of %d values", path, document.MaxNodes))
	default:
		return text, err
	}
	return "", r.excess
}

func (r *reader) readProperties(path string, namedAt document.Origin) (map[string]string, error) {
	text, err := r.readNamed(path, namedAt)
	if err != nil {
		return nil, err
	}
	values, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values.Map(), nil
}

// locate finds one of Spring's resources. A relative one is looked for in the
// working folder and then on the class path, which starts with the file's folder.
func (r *reader) locate(resource string) string {
	path := strings.TrimSpace(resource)
	for _, prefix := range []string{"classpath*:", "classpath:"} {
		if name, found := strings.CutPrefix(path, prefix); found {
			return filepath.Join(r.conf, name)
		}
	}
	if path = filepath.Clean(strings.TrimPrefix(strings.TrimPrefix(path, "file://"), "file:")); filepath.IsAbs(path) {
		return path
	}
	beside := filepath.Join(r.conf, path)
	if _, err := os.Stat(beside); err != nil {
		if _, err := os.Stat(path); err == nil {
			return absolute(path)
		}
	}
	return beside
}
