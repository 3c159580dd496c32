package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/config"
	"github.com/ferrymq/ferry/protocol/admin"
)

// newLog writes text to a terminal and JSON to anything else, unless told which.
func newLog(out io.Writer, settings config.Log) zerolog.Logger {
	setLogLevel(settings)
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	if _, isTerminal := terminalOf(out); settings.Format == "text" || settings.Format == "auto" && isTerminal {
		value := func(value any) string { return inert(fmt.Sprintf("%s", value)) }
		out = zerolog.ConsoleWriter{
			Out: out, NoColor: !isTerminal || os.Getenv("NO_COLOR") != "", TimeFormat: "15:04:05.000",
			FormatMessage:    func(message any) string { return onlyIf(message != nil, inert(fmt.Sprint(message))) },
			FormatFieldValue: value, FormatErrFieldValue: value,
		}
	}
	return zerolog.New(zerolog.SyncWriter(out)).With().Timestamp().Logger()
}

// setLogLevel uses zerolog's global level, since that one reaches the copies of
// the logger that every part already holds.
func setLogLevel(settings config.Log) {
	if level, err := zerolog.ParseLevel(settings.Level); err == nil {
		zerolog.SetGlobalLevel(level)
	}
}

// logSummary says what is at risk, and then in one line what is running.
func (s *server) logSummary(addresses []admin.Listener, took time.Duration) {
	cfg := s.started
	for _, note := range cfg.Warnings() {
		s.log.Warn().Msg(note.String())
	}
	var listeners, async []string
	for i, l := range cfg.Listeners {
		listeners = append(listeners, l.Scheme+"://"+addresses[i].Address)
		if l.Options.AsyncSend {
			async = append(async, l.Name)
		}
	}
	if len(async) > 0 && cfg.Store.Kind != config.Memory {
		s.log.Warn().Strs("listeners", async).
			Msg("useAsyncSend is on: sends are confirmed before they are synced, so a crash or a power loss can lose confirmed messages")
	}
	http := "off"
	if s.http != nil {
		http = "http" + onlyIf(!cfg.HTTP.TLS.IsZero(), "s") + "://" + s.http.Addr().String()
	}
	queues, messages := s.broker.Recovered()
	s.log.Info().Str("version", buildVersion()).Str("name", cfg.Name).Strs("listeners", listeners).Str("http", http).
		Str("store", describeStore(cfg)).Int("recoveredQueues", queues).Int64("recoveredMessages", messages).
		Str("logins", describeLogins(cfg)).Stringer("took", took.Round(time.Millisecond)).Msg("ferry is ready")
}
