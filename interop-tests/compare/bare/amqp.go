//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
)

// The performatives of AMQP 1.0, §2.7 and §5.3.3.
const (
	amqpOpen, amqpBegin, amqpAttach, amqpFlow       = 0x10, 0x11, 0x12, 0x13
	amqpTransfer, amqpDisposition                   = 0x14, 0x15
	amqpDetach, amqpEnd, amqpClose                  = 0x16, 0x17, 0x18
	amqpSASLMechanisms, amqpSASLInit, amqpSASLReply = 0x40, 0x41, 0x44
)

// Encoded values, §1.6.
const (
	amqpTrue, amqpFalse, amqpZero, amqpMost = "\x41", "\x42", "\x43", "\x70\x7f\xff\xff\xff"
	amqpAccepted                            = "\x00\x53\x24\x45"
)

// Where things are in a frame as go-amqp writes it: a header, a one-byte descriptor, and a list with four-byte sizes.
const amqpCodeAt, amqpFieldsAt = 10, 20

// amqpQueue is the one queue that all links share.
const amqpQueue = "amqp"

// An amqpClient has one session with one link. A producer's transfers suit a consumer
// as they are, since both number their deliveries from 0 on channel 0 and handle 0.
type amqpClient struct {
	*client
	// confirms says that the producer leaves its transfers unsettled.
	confirms  bool
	transfers uint32
}

func speakAMQP(c *client) protocol { return (&amqpClient{client: c}).take }

func (c *amqpClient) take(data []byte) int {
	const headerBytes, saslID = 8, 3
	if len(data) < headerBytes {
		return 0
	} else if bytes.HasPrefix(data, []byte("AMQP")) {
		c.reply(string(data[:headerBytes]))
		if data[4] == saslID {
			c.send(amqpSASLMechanisms, "\xa3\x05PLAIN")
		}
		return headerBytes
	}
	size := int(binary.BigEndian.Uint32(data))
	if size > len(data) {
		return 0
	} else if size > headerBytes {
		c.answer(data[:size])
	}
	return size
}

func (c *amqpClient) answer(frame []byte) {
	switch frame[amqpCodeAt] {
	case amqpSASLInit:
		c.send(amqpSASLReply, "\x50\x00")
	case amqpOpen, amqpDetach, amqpEnd, amqpClose:
		c.reply(string(frame))
	case amqpBegin:
		c.send(amqpBegin, "\x60\x00\x00", amqpZero, amqpMost, amqpMost)
	case amqpAttach:
		c.attach(frame)
	case amqpTransfer:
		c.transfer(frame)
	}
}

// attach answers with the client's own frame, in the other role.
func (c *amqpClient) attach(frame []byte) {
	const unsettled = "\x50\x00"
	nameBytes := 2 + int(frame[amqpFieldsAt+1])
	role := frame[amqpFieldsAt+nameBytes+len(amqpZero):]
	if role[0] == amqpTrue[0] {
		copy(role, amqpFalse)
		c.subscribe(amqpQueue)
		c.reply(string(frame))
		return
	}
	copy(role, amqpTrue)
	c.confirms = bytes.HasPrefix(role[1:], []byte(unsettled))
	c.reply(string(frame))
	c.send(amqpFlow, amqpZero, amqpMost, amqpZero, amqpMost, amqpZero, amqpZero, amqpMost)
}

func (c *amqpClient) transfer(frame []byte) {
	if c.confirms {
		id := string(binary.BigEndian.AppendUint32([]byte{0x70}, c.transfers))
		c.send(amqpDisposition, amqpTrue, id, id, amqpTrue, amqpAccepted)
		c.output.stored = append(c.output.stored, frame...)
	}
	c.transfers++
	out := c.output.to(c.receivers([]byte(amqpQueue), false))
	*out = append(*out, frame...)
}

// send replies with a frame of under 256 bytes.
func (c *amqpClient) send(code byte, fields ...string) {
	const frameTypeAt, sasl, listSizeAt = 5, 1, 12
	frame := append(make([]byte, 0, 64), 0, 0, 0, 0, 2, 0, 0, 0, 0, 0x53, code, 0xc0, 0, byte(len(fields)))
	for _, field := range fields {
		frame = append(frame, field...)
	}
	if code >= amqpSASLMechanisms {
		frame[frameTypeAt] = sasl
	}
	frame[3], frame[listSizeAt] = byte(len(frame)), byte(len(frame)-listSizeAt-1)
	c.reply(string(frame))
}
