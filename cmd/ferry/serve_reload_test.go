package main

import (
	"strings"
	"testing"

	"github.com/ferrymq/ferry/config"
)

// Nothing is bound here: the server is only as far as a standby gets.
func TestReloadDoesNotOpenAListenerThatIsBeyondLoopback(t *testing.T) {
	read := func(text string) *config.Config {
		return config.Load(config.Sources{File: newFile(t, "ferry.yaml", text)})
	}
	started := read("stomp: 0.0.0.0:1\nusers: [{name: a, password: b}]")
	s := &server{started: started, current: started, reread: func() *config.Config { return read("stomp: 127.0.0.1:1") }}
	if _, err := s.reload(); err == nil || !strings.Contains(err.Error(), "stays open") || s.current != started {
		t.Errorf("the users were dropped: %v", err)
	}
}
