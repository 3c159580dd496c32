package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core/internal/regex"
)

// subjects finds the user that a certificate belongs to. Names are compared in
// the spelling of Java's keytool, which is the one in ActiveMQ's JAAS files.
type subjects struct {
	exact    map[string]string
	patterns []subjectPattern
}

type subjectPattern struct {
	*regexp.Regexp
	user string
}

// maxPatternSteps bounds the memory of all patterns, and the work of a login that matches none.
const maxPatternSteps = 100_000

// ErrPatternsTooLarge comes from New before any fault of a single user.
var ErrPatternsTooLarge = fmt.Errorf("the regular expressions of certificate subjects have more than %d steps together", maxPatternSteps)

func patternsFit(users []User) bool {
	left := maxPatternSteps
	for _, user := range users {
		for _, subject := range user.Subjects {
			if source, isPattern := cutPattern(subject); isPattern {
				steps, _ := regex.Steps(source, left) // add reports a fault, with its user
				if left -= max(steps, len(source)); left < 0 {
					return false
				}
			}
		}
	}
	return true
}

// cutPattern returns the regular expression of a subject that stands between slashes.
func cutPattern(subject string) (source string, isPattern bool) {
	if subject = strings.TrimSpace(subject); len(subject) > 2 && subject[0] == '/' && subject[len(subject)-1] == '/' {
		return subject[1 : len(subject)-1], true
	}
	return "", false
}

func (s *subjects) add(subject, user string) error {
	if source, isPattern := cutPattern(subject); isPattern {
		if _, err := regexp.Compile(source); err != nil {
			return err
		}
		whole, err := regexp.Compile(`^(?:` + source + `)$`)
		s.patterns = append(s.patterns, subjectPattern{whole, user})
		return err
	}
	name, err := respell(strings.TrimSpace(subject))
	if err != nil {
		return err
	}
	if other, taken := s.exact[name]; taken && other != user {
		return fmt.Errorf("it already belongs to %q", other)
	}
	s.exact[name] = user
	return nil
}

func (s *subjects) owner(certificate *x509.Certificate) (user string, known bool) {
	name := Subject(certificate)
	if name == "" {
		return "", false
	}
	if user, known = s.exact[name]; known {
		return user, true
	}
	for _, pattern := range s.patterns {
		if pattern.MatchString(name) {
			return pattern.user, true
		}
	}
	return "", false
}

// Subject spells a certificate's subject as a User's Subjects should. It is
// empty if there is no certificate, or no subject.
func Subject(certificate *x509.Certificate) string {
	if certificate == nil {
		return ""
	}
	// The parsed Subject field forgets the order and grouping of the attributes.
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(certificate.RawSubject, &sequence); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sequence) {
		var attributes []string
		for _, attribute := range set {
			value, isText := attribute.Value.(string)
			if !isText {
				return ""
			}
			key, _ := keyword(attribute.Type.String())
			attributes = append(attributes, spellAttribute(key, value))
		}
		parts = append(parts, spellSet(attributes))
	}
	return strings.Join(parts, ", ")
}

// attributeTypes has each one's keyword, its OID and its other names.
var attributeTypes = [][]string{
	{"CN", "2.5.4.3", "COMMONNAME"},
	{"SURNAME", "2.5.4.4", "SN"},
	{"SERIALNUMBER", "2.5.4.5"},
	{"C", "2.5.4.6"},
	{"L", "2.5.4.7"},
	{"ST", "2.5.4.8", "S"},
	{"STREET", "2.5.4.9"},
	{"O", "2.5.4.10"},
	{"OU", "2.5.4.11"},
	{"T", "2.5.4.12", "TITLE"},
	{"OID.2.5.4.17", "2.5.4.17", "POSTALCODE"},
	{"GIVENNAME", "2.5.4.42", "GN"},
	{"INITIALS", "2.5.4.43"},
	{"GENERATION", "2.5.4.44"},
	{"DNQ", "2.5.4.46", "DNQUALIFIER"},
	{"UID", "0.9.2342.19200300.100.1.1"},
	{"DC", "0.9.2342.19200300.100.1.25"},
	{"EMAILADDRESS", "1.2.840.113549.1.9.1", "EMAIL", "E"},
}

func keyword(name string) (key string, ok bool) {
	name = strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "OID.")
	for _, names := range attributeTypes {
		if slices.Contains(names, name) {
			return names[0], true
		}
	}
	return "OID." + name, strings.Contains(name, ".") && strings.Trim(name, "0123456789.") == ""
}

// spellAttribute quotes a value that could otherwise pass for several attributes.
func spellAttribute(key, value string) string {
	if strings.ContainsAny(value, ",+=\n<>#;\\\"") || strings.Contains(value, "  ") || strings.TrimSpace(value) != value {
		value = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
	}
	return key + "=" + value
}

func spellSet(attributes []string) string {
	slices.Sort(attributes)
	return strings.Join(attributes, " + ")
}

// respell reads a distinguished name as RFC 1779 or RFC 4514 writes it.
func respell(name string) (string, error) {
	var parts, attributes []string
	for {
		rawKey, rest, found := strings.Cut(name, "=")
		key, known := keyword(rawKey)
		if !found || !known {
			return "", fmt.Errorf("expected an attribute such as CN=, found %q", strings.TrimSpace(rawKey))
		}
		value, rest, err := cutValue(strings.TrimLeft(rest, " "))
		if err != nil {
			return "", err
		}
		attributes = append(attributes, spellAttribute(key, value))
		if rest == "" || rest[0] != '+' {
			parts, attributes = append(parts, spellSet(attributes)), nil
		}
		if rest == "" {
			return strings.Join(parts, ", "), nil
		}
		name = rest[1:]
	}
}

// cutValue decodes the value that s starts with. The rest is empty or starts with a separator.
func cutValue(s string) (value, rest string, err error) {
	var decoded []byte
	significant, quoted := 0, false // trailing spaces count only if quoted or escaped
	for ; s != "" && (quoted || !strings.Contains(",;+", s[:1])); s = s[1:] {
		switch c := s[0]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && len(s) > 1:
			if pair, err := hex.DecodeString(s[1:min(3, len(s))]); err == nil {
				decoded, s = append(decoded, pair...), s[2:]
			} else {
				decoded, s = append(decoded, s[1]), s[1:]
			}
			significant = len(decoded)
		default:
			if decoded = append(decoded, c); quoted || c != ' ' {
				significant = len(decoded)
			}
		}
	}
	if quoted {
		return "", "", errors.New("a quotation mark is not closed")
	}
	return string(decoded[:significant]), s, nil
}
