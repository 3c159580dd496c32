package activemq

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/config/internal/document"
)

// loginModule is one line of a domain in JAAS's login.config.
type loginModule struct {
	class, flag string
	options     map[string]string
	at          document.Origin
}

// jaasToken is a comment, a quoted string, a mark or a word. No word has a slash,
// since to Java even a lone one starts a comment.
var jaasToken = regexp.MustCompile(`(?s)/\*(?:.*?\*/)?|//[^\r\n]*|"(?:[^"\\]|\\.)*"|[^\s\p{Z}{};="/]+|[{};="/]`)

// jaasTokens yields each token with its line. It finds them one at a time, since
// each comment or quote that is not closed takes a search of all that follows.
func jaasTokens(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for line := 1; ; {
			span := jaasToken.FindStringIndex(text)
			if span == nil || !yield(line+strings.Count(text[:span[0]], "\n"), text[span[0]:span[1]]) {
				return
			}
			line, text = line+strings.Count(text[:span[1]], "\n"), text[span[1]:]
		}
	}
}

// parseLoginConfig reads entries of the form
//
//	domain { class flag name=value ...; ... };
func parseLoginConfig(file, text string) (map[string][]loginModule, error) {
	domains := make(map[string][]loginModule)
	var domain string
	var words []string
	at, inside := document.Origin{File: file}, false
	for line, token := range jaasTokens(withLineFeeds(text)) {
		switch {
		case token == "/*":
			return nil, fmt.Errorf("%s:%d: the comment is not closed; a */ is missing", file, line)
		case token == "/":
			return nil, fmt.Errorf("%s:%d: unexpected /; put a path in quotes, and start a comment with //", file, line)
		case strings.HasPrefix(token, "//") || strings.HasPrefix(token, "/*") || token == ";" && len(words) == 0:
		case token == "{" && !inside && len(words) == 1:
			domain, words, inside = words[0], nil, true
		case token == "}" && inside && len(words) == 0:
			inside = false
		case token == ";" && inside && len(words)%3 == 2:
			module := loginModule{class: words[0], flag: strings.ToLower(words[1]), options: make(map[string]string), at: at}
			for option := range slices.Chunk(words[2:], 3) {
				module.options[option[0]] = option[2]
			}
			domains[domain], words = append(domains[domain], module), nil
		case token == "{" || token == "}" || token == ";" || token == `"`:
			return nil, fmt.Errorf("%s:%d: unexpected %s; expected entries such as `domain { class required name=\"value\"; };`", file, line, token)
		default:
			if len(words) == 0 {
				at.Line, at.Name = line, shortClass(token)
			}
			words = append(words, strings.ReplaceAll(strings.Trim(token, `"`), `\\`, `\`))
		}
	}
	switch {
	case inside || len(words) > 0:
		return nil, fmt.Errorf("%s ends inside an entry; a }; is missing", file)
	case len(domains) == 0:
		return nil, fmt.Errorf("%s is empty, or names no login module", file)
	}
	return domains, nil
}
