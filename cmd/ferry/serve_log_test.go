package main

import (
	"os"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/config"
)

func TestTextLogKeepsClientsTextInert(t *testing.T) {
	var out strings.Builder
	log := newLog(&out, config.Log{Level: "info", Format: "text"})
	log.Debug().Msg("hidden")
	log.Info().Str("queue", "a\x1b[2J").Strs("list", []string{"\u009b"}).Err(&os.PathError{Path: "\x1b", Err: os.ErrClosed}).Msg("made\nb\x1b[2J")
	if got := out.String(); strings.ContainsAny(got, "\x1b\u009b") || strings.Count(got, "\n") != 1 || !strings.Contains(got, "INF made") {
		t.Errorf("got %q", got)
	}
}
