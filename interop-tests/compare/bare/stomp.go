//go:build linux

package main

import (
	"bytes"
	"strconv"
)

func speakSTOMP(c *client) protocol { return c.takeSTOMP }

// stompHead has the headers that are acted on. They are views of the read buffer.
type stompHead struct {
	command, destination, receipt []byte
	persistent                    bool
	// bodyAt is 0 until the head is whole.
	bodyAt, bodyBytes int
}

func readSTOMPHead(data []byte) (h stompHead) {
	for at := 0; ; {
		end := bytes.IndexByte(data[at:], '\n')
		if end < 0 {
			return h
		}
		line := data[at : at+end]
		if at += end + 1; end == 0 {
			h.bodyAt = at
			return h
		}
		if h.command == nil {
			h.command = line
		} else if value, found := bytes.CutPrefix(line, []byte("destination:")); found {
			h.destination = value
		} else if value, found := bytes.CutPrefix(line, []byte("content-length:")); found {
			h.bodyBytes, _ = strconv.Atoi(string(value)) // The generator writes a number.
		} else if value, found := bytes.CutPrefix(line, []byte("receipt:")); found {
			h.receipt = value
		} else if string(line) == "persistent:true" {
			h.persistent = true
		}
	}
}

func (c *client) takeSTOMP(data []byte) int {
	h := readSTOMPHead(data)
	size := h.bodyAt + h.bodyBytes + 1
	if h.bodyAt == 0 || size > len(data) {
		return 0
	}
	if h.receipt != nil {
		c.reply("RECEIPT\nreceipt-id:" + string(h.receipt) + "\n\n\x00")
	}
	switch string(h.command) {
	case "CONNECT":
		c.reply("CONNECTED\nversion:1.2\nserver:a relay that keeps nothing\n\n\x00")
	case "SUBSCRIBE":
		c.subscribe(string(h.destination))
	case "SEND":
		out := c.output.to(c.receivers(h.destination, bytes.HasPrefix(h.destination, []byte("/topic/"))))
		*out = append(append(*out, "MESSAGE\nsubscription:0\nmessage-id:0\nack:0"...), data[len(h.command):size]...)
		if h.persistent {
			c.output.stored = append(c.output.stored, data[:size]...)
		}
	}
	return size
}
