package selector

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	symbolToken // punctuation, or a keyword in upper case
	textToken
	numberToken
)

type token struct {
	kind tokenKind
	// text is the token as written; for a textToken, its contents.
	text string
	at   int
}

func (t token) String() string {
	if t.kind == endToken {
		return "the end"
	}
	return fmt.Sprintf("%.40q", t.text)
}

// scanner reads one token ahead. After the first error it yields only
// endToken, so the parser needs no error paths of its own.
type scanner struct {
	text        string
	lastLineEnd int
	at          int
	token       token
	err         error
}

func (s *scanner) fail(at int, format string, args ...any) {
	if s.err == nil {
		column := utf8.RuneCountInString(s.text[:at]) + 1
		s.err = fmt.Errorf("bad selector at character %d: %s", column, fmt.Sprintf(format, args...))
	}
	s.at = len(s.text)
	s.token = token{at: s.at}
}

// next returns the current token and reads the one after it.
func (s *scanner) next() token {
	current := s.token
	s.skipBlanks()
	rest := s.text[s.at:]
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		s.token = token{at: s.at}
	case first == '\'':
		s.scanText(rest)
	case isDigit(rest[0]), first == '.' && len(rest) > 1 && isDigit(rest[1]):
		s.scanNumber(rest)
	case isNamePart(first):
		s.scanWord(rest)
	default:
		s.scanSymbol(rest, first)
	}
	return current
}

func (s *scanner) emit(kind tokenKind, text string, size int) {
	s.token = token{kind, text, s.at}
	s.at += size
}

func (s *scanner) skipBlanks() {
	// As in ActiveMQ, "--" starts a comment only if a line end follows: a--1 subtracts.
	for {
		rest := strings.TrimLeftFunc(s.text[s.at:], unicode.IsSpace)
		s.at = len(s.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--") && s.at < s.lastLineEnd:
			s.at += strings.IndexAny(rest, "\r\n")
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				s.fail(s.at, "the comment is not closed")
				return
			}
			s.at += len("/**/") + len(comment)
		default:
			return
		}
	}
}

func (s *scanner) scanText(rest string) {
	for i := 1; i < len(rest); i++ {
		switch {
		case strings.HasPrefix(rest[i:], "''"):
			i++
		case rest[i] == '\'':
			s.emit(textToken, strings.ReplaceAll(rest[1:i], "''", "'"), i+1)
			return
		}
	}
	s.fail(s.at, "the string is not closed")
}

func (s *scanner) scanNumber(rest string) {
	end, _ := decimalPrefix(rest)
	if len(rest) > 2 && strings.EqualFold(rest[:2], "0x") {
		end = len(rest) - len(strings.TrimLeft(rest[2:], "0123456789abcdefABCDEF"))
	}
	if end < len(rest) && strings.IndexByte("lLfFdD", rest[end]) >= 0 {
		end++
	}
	s.emit(numberToken, rest[:end], end)
}

func (s *scanner) scanWord(rest string) {
	word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isNamePart))]
	switch upper := strings.ToUpper(word); upper {
	case "NOT", "AND", "OR", "BETWEEN", "LIKE", "ESCAPE", "IN", "IS", "TRUE", "FALSE", "NULL":
		s.emit(symbolToken, upper, len(word))
	case "XPATH", "XQUERY":
		s.fail(s.at, "%s is not offered: select on a header instead", upper)
	default:
		s.emit(nameToken, word, len(word))
	}
}

func (s *scanner) scanSymbol(rest string, first rune) {
	switch pair := rest[:min(2, len(rest))]; {
	case pair == "<>", pair == "<=", pair == ">=":
		s.emit(symbolToken, pair, 2)
	case pair == "==":
		s.fail(s.at, "write = instead of ==")
	case pair == "!=":
		s.fail(s.at, "write <> instead of !=")
	case pair == "&&", pair == "||":
		s.fail(s.at, "write AND or OR instead of %s", pair)
	case first == '"':
		s.fail(s.at, "strings go in single quotes")
	case first == '.':
		s.fail(s.at, "a header whose name has a dot cannot be selected on")
	case strings.ContainsRune("=<>+-*/%(),", first):
		s.emit(symbolToken, rest[:1], 1)
	default:
		s.fail(s.at, "unexpected %s", strconv.QuoteRune(first))
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isNamePart(r rune) bool {
	return r == '_' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark, unicode.Sc)
}
