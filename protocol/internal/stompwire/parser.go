package stompwire

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unsafe"
)

// Limits on a frame's head, which are ActiveMQ's.
const (
	MaxCommandBytes = 1 << 10
	MaxLineBytes    = 10 << 10
	MaxHeaders      = 1000
)

// keptHeaders is the most headers that a waiting parser keeps room for.
const keptHeaders = 32

// TooLargeError reports a frame over Parser.MaxFrameBytes.
type TooLargeError struct {
	// Bytes is the frame's size or, unless Exact, how much of it has been seen.
	Bytes, Limit uint64
	Exact        bool
}

func (e *TooLargeError) Error() string {
	size := "at least "
	if e.Exact {
		size = ""
	}
	return fmt.Sprintf("a frame of %s%d bytes is over the limit of %d", size, e.Bytes, e.Limit)
}

// Parser finds frames in a stream. It remembers how far it has looked into an
// unfinished frame, so its work is linear however the stream is cut up. The
// fields may be changed between frames.
type Parser struct {
	Version Version
	// MaxFrameBytes bounds a frame, from its command to its NUL.
	MaxFrameBytes int

	lenient bool // no limits on the head, and no escape is an error
	frame   Frame
	progress
	cutBytes uint64 // of the unfinished frame's body, which are no longer in the data
}

// progress is what is known of the unfinished frame. Positions count from its
// first byte, and so survive the caller's moving it.
type progress struct {
	command   Command
	crlf      bool // the command's line ends in CR LF
	headers   int
	sized     bool // by a content-length
	bodyBytes uint64
	lineAt    int // the start of the first line not yet read
	bodyAt    int // 0 until the head is whole
	searched  int // no end of line, or of body, lies before this
}

// Next returns the first frame in data, or nil if it is not yet whole. In either
// case the caller drops n bytes, which cover heart-beats too, and passes the
// rest again. The Frame is valid until the next call, and data is changed in
// place where it has escapes.
//
// An error is final. The Frame then holds the headers that could be read.
func (p *Parser) Next(data []byte) (frame *Frame, n int, err error) {
	resumed := p.searched > 0
	for !resumed && n < len(data) && (data[n] == '\n' || data[n] == '\r') {
		n++
	}
	data = data[n:]
	p.frame.Headers = p.frame.Headers[:0]
	size, err := p.scan(text(data))
	if size == 0 && err == nil {
		p.dropViews()
		return nil, n, nil
	}
	if resumed { // the headers of earlier calls were not kept
		p.progress, p.frame.Headers = progress{}, p.frame.Headers[:0]
		size, err = p.scan(text(data))
	}
	p.frame.Command, p.frame.Body, p.frame.Buffer = p.command, nil, nil
	if err == nil {
		p.frame.Body = data[p.bodyAt : size-1 : size-1]
	}
	if escapeErr := p.decodeHeaders(text(data[:p.lineAt])); err == nil {
		err = escapeErr
	}
	p.progress, p.cutBytes = progress{}, 0
	return &p.frame, n + size, err
}

// FrameBytes returns the size of the unfinished frame, or 0 if it is not known.
func (p *Parser) FrameBytes() int {
	if !p.sized || p.bodyAt == 0 {
		return 0
	}
	return p.bodyAt + int(p.bodyBytes) + 1
}

// CutBody hands over what there is of the unfinished frame's body, so that the caller's
// buffer need not grow to hold it. data is what Next has left, and the caller drops the
// result from its end. The Body of the finished frame is only what came after the last cut.
func (p *Parser) CutBody(data []byte) []byte {
	if p.bodyAt == 0 {
		return nil
	}
	p.cutBytes += uint64(len(data) - p.bodyAt)
	p.searched = p.bodyAt
	return data[p.bodyAt:]
}

// dropViews lets go of the caller's buffer.
func (p *Parser) dropViews() {
	p.frame.Body, p.frame.Buffer = nil, nil
	if cap(p.frame.Headers) > keptHeaders {
		p.frame.Headers = nil
	}
	clear(p.frame.Headers[:cap(p.frame.Headers)])
}

// scan returns the size of the frame at the start of data, or 0 if it goes on.
func (p *Parser) scan(data string) (size int, err error) {
	if p.bodyAt == 0 {
		if err := p.scanHead(data); err != nil {
			return 0, err
		}
	}
	gathered := p.cutBytes
	seen, exact := gathered+uint64(len(data)), false
	switch {
	case p.bodyAt == 0:
	case p.sized:
		seen, exact = uint64(p.bodyAt)+p.bodyBytes+1, true
	default:
		if end := strings.IndexByte(data[p.searched:], 0); end >= 0 {
			seen, exact = gathered+uint64(p.searched+end+1), true
		}
		p.searched = len(data)
	}
	switch {
	case seen > uint64(p.MaxFrameBytes):
		return 0, &TooLargeError{Bytes: seen, Limit: uint64(p.MaxFrameBytes), Exact: exact}
	case !exact || seen-gathered > uint64(len(data)):
		return 0, nil
	case data[seen-gathered-1] != 0:
		return 0, fmt.Errorf("the body is longer than its content-length of %d, which counts bytes and not characters", p.bodyBytes)
	}
	return int(seen - gathered), nil
}

var errNULInHead = errors.New("the frame has a NUL before the blank line that ends its headers")

func (p *Parser) scanHead(data string) error {
	from := p.searched
	for p.bodyAt == 0 && p.searched < len(data) {
		end := strings.IndexByte(data[p.searched:], '\n')
		if end < 0 {
			p.searched = len(data)
			if err := p.checkLength(len(data) - p.lineAt); err != nil {
				return err
			}
			break
		}
		line := data[p.lineAt : p.searched+end]
		p.lineAt += len(line) + 1
		p.searched = p.lineAt
		if err := p.readLine(line); err != nil {
			return err
		}
	}
	if strings.IndexByte(data[from:p.searched], 0) >= 0 {
		return errNULInHead
	}
	return nil
}

func (p *Parser) checkLength(lineBytes int) error {
	switch {
	case p.command == 0 && lineBytes > MaxCommandBytes:
		return fmt.Errorf("the command line is over the limit of %d bytes", MaxCommandBytes)
	case lineBytes > MaxLineBytes && !p.lenient:
		return fmt.Errorf("a header line is over the limit of %d bytes", MaxLineBytes)
	}
	return nil
}

func (p *Parser) readLine(line string) error {
	if err := p.checkLength(len(line)); err != nil {
		return err
	}
	bare, crlf := strings.CutSuffix(line, "\r")
	switch {
	case p.command == 0:
		if p.command, p.crlf = parseCommand(bare), crlf; p.command == 0 {
			return fmt.Errorf("unknown command %.20q", bare)
		}
		return nil
	case bare == "":
		p.bodyAt = p.lineAt
		return nil
	case p.Version == V11 && !p.crlf: // where CR is an ordinary character
		return p.readHeader(line)
	default:
		return p.readHeader(bare)
	}
}

func (p *Parser) readHeader(line string) error {
	if p.headers++; p.headers > MaxHeaders && !p.lenient {
		return fmt.Errorf("the frame is over the limit of %d headers", MaxHeaders)
	}
	name, value := line, ""
	for i := range len(line) { // A name is too short to be worth a call.
		if line[i] == ':' {
			name, value = line[:i], line[i+1:]
			break
		}
	}
	if p.Version == V10 && !p.command.precedesVersion() {
		name, value = strings.Trim(name, " \t"), strings.Trim(value, " \t")
	}
	p.frame.Headers = append(p.frame.Headers, Header{name, value})
	if name != "content-length" || p.sized {
		return nil
	}
	var err error
	if p.bodyBytes, err = strconv.ParseUint(strings.TrimSpace(value), 10, 63); err != nil {
		return fmt.Errorf("content-length %.30q is not a number of bytes", value)
	}
	p.sized = true
	return nil
}

// decodeHeaders undoes the escapes in the frame's headers, which lie in head.
func (p *Parser) decodeHeaders(head string) error {
	if p.Version == V10 || p.command.precedesVersion() {
		return nil
	}
	var err error
	// Most frames have no backslash, or just one in an id.
	for i, left := 0, strings.Count(head, `\`); left > 0 && i < len(p.frame.Headers); i++ {
		h := &p.frame.Headers[i]
		here := strings.Count(h.Name, `\`) + strings.Count(h.Value, `\`)
		if left -= here; here == 0 {
			continue
		}
		name, nameOK := unescape(unsafe.Slice(unsafe.StringData(h.Name), len(h.Name)))
		value, valueOK := unescape(unsafe.Slice(unsafe.StringData(h.Value), len(h.Value)))
		*h = Header{text(name), text(value)}
		if (!nameOK || !valueOK) && err == nil && p.Version == V12 && !p.lenient {
			err = fmt.Errorf(`header %.40q has an undefined escape: STOMP 1.2 has only \\, \c, \n and \r`, h.Name)
		}
	}
	return err
}

// text views bytes as a string.
func text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
