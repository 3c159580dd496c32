package stompwire

import "strconv"

// End closes a frame. The line feed is for clients that read by lines.
const End = "\x00\n"

// AppendFrame appends a whole frame. It adds no header, so a body that may hold
// a NUL needs a content-length among f's.
func (v Version) AppendFrame(dst []byte, f *Frame) []byte {
	if f.Command.precedesVersion() {
		v = V10
	}
	dst = AppendCommand(dst, f.Command)
	for _, h := range f.Headers {
		dst = v.AppendHeader(dst, h.Name, h.Value)
	}
	return append(append(append(dst, '\n'), f.Body...), End...)
}

// AppendCommand starts a frame. Headers follow, then a line feed, the body and End.
func AppendCommand(dst []byte, c Command) []byte {
	return append(append(dst, c.String()...), '\n')
}

// AppendHeader appends a header's line.
func (v Version) AppendHeader(dst []byte, name, value string) []byte {
	names := &escapes[v]
	if v == V10 {
		names = &nameEscapes10
	}
	dst = append(names.append(dst, name), ':')
	return append(v.AppendValue(dst, value), '\n')
}

// AppendValue appends a header's value, or a part of it.
func (v Version) AppendValue(dst []byte, value string) []byte {
	return escapes[v].append(dst, value)
}

// AppendInt appends the line of a header whose name needs no escapes.
func AppendInt(dst []byte, name string, value int64) []byte {
	dst = append(append(dst, name...), ':')
	return append(strconv.AppendInt(dst, value, 10), '\n')
}
