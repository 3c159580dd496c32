package main

import (
	"errors"
	"fmt"

	"github.com/ferrymq/ferry/config"
	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/protocol/admin"
)

// reload reads the configuration again, and applies all that can be or nothing.
func (s *server) reload() (admin.Reloaded, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, authority, err := s.rereadLocked()
	if err != nil {
		s.log.Error().Err(err).Msg("the configuration was not reloaded, and nothing has changed")
		return admin.Reloaded{}, err
	}
	var result admin.Reloaded
	result.Applied, _ = s.current.Changes(next)
	_, result.NeedRestart = s.started.Changes(next)

	s.current, s.authority = next, authority
	setLogLevel(next.Log)
	s.gc.setMessageLimit(next.Settings.Limits.MemoryBytes)
	if s.broker != nil {
		s.broker.Reload(next.Settings, authority)
	}
	if s.http != nil {
		s.http.SetAccess(httpAccess(next.HTTP, authority))
	}

	for _, note := range next.Warnings() {
		result.Warnings = append(result.Warnings, note.String())
		s.log.Warn().Msg(note.String())
	}
	s.log.Info().Strs("applied", result.Applied).Msg("reloaded the configuration")
	if len(result.NeedRestart) > 0 {
		s.log.Warn().Strs("keys", result.NeedRestart).Msg("these changes need a restart")
	}
	return result, nil
}

func (s *server) rereadLocked() (*config.Config, *auth.Authority, error) {
	if s.stopping {
		return nil, nil, errors.New("the broker is stopping")
	}
	next := s.reread()
	if err := next.Err(); err != nil {
		return nil, nil, err
	}
	// The new file's own listeners have been checked, but the old ones are those that are open.
	if listener, exposed := next.Exposed(s.started.Listeners); exposed && !next.AllowAnonymous {
		return nil, nil, fmt.Errorf("%s stays open until a restart, and with no users anyone could use it; keep the users, or restart", listener)
	}
	authority, err := auth.New(next.Auth)
	return next, authority, err
}
