package core

import (
	"context"
	"crypto/x509"
	"net"
	"sync"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// The answer to a failed login waits, twice as long after each from the same host.
const (
	firstLoginDelay   = 100 * time.Millisecond
	maxLoginDoublings = 5
	loginMemory       = time.Minute
	maxLoginHosts     = 4096
)

// logins counts each host's recent failures.
type logins struct {
	mu       sync.Mutex
	failures map[string]int
	since    time.Time
}

func (l *logins) fail(remote string) time.Duration {
	host, _, _ := net.SplitHostPort(remote)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failures == nil || len(l.failures) >= maxLoginHosts || time.Since(l.since) > loginMemory {
		l.failures, l.since = map[string]int{}, time.Now()
	}
	l.failures[host]++
	return firstLoginDelay << min(l.failures[host]-1, maxLoginDoublings)
}

// Login checks a client's credentials, of which there may be several readings.
// A failure is logged, and is slow to return.
func (b *Broker) Login(ctx context.Context, remote string, readings ...auth.Credentials) (auth.Identity, error) {
	identity, err := b.rules.Load().auth.Login(readings...)
	if err == nil {
		return identity, nil
	}
	event := b.log.Warn().Str("remote", remote)
	if len(readings) > 0 {
		event.Str("user", readings[0].User[:min(len(readings[0].User), maxNameBytes)])
		if certificate := readings[0].Certificate; certificate != nil {
			event.Str("certificate", auth.Subject(certificate))
		}
	}
	event.Msg("login refused")
	select {
	case <-time.After(b.logins.fail(remote)):
	case <-ctx.Done():
	}
	return auth.Identity{}, refuse(ErrDenied, "%v", err)
}

// KnowsCertificate reports whether a verified certificate is enough to log in with.
func (b *Broker) KnowsCertificate(c *x509.Certificate) bool {
	authority := b.rules.Load().auth
	identity, err := authority.Login(auth.Credentials{Certificate: c})
	return err == nil && (!identity.Anonymous || !authority.ChecksLogins())
}

func (s *Session) allows(right auth.Right, d message.Destination) bool {
	if s.info.Trusted {
		return true
	}
	s.mu.Lock()
	r := s.broker.rules.Load()
	if s.identityRules != r {
		s.identity, s.known = r.auth.Refresh(s.info.Identity)
		s.identityRules = r
	}
	identity, known := s.identity, s.known
	s.mu.Unlock()
	return known && r.auth.Allows(identity, right, d)
}

func (s *Session) checkRight(right auth.Right, d message.Destination) error {
	if s.allows(right, d) {
		return nil
	}
	s.broker.log.Warn().Str("user", s.info.Identity.Name).Str("remote", s.info.Remote).
		Stringer("right", right).Stringer("destination", d).Msg("access refused")
	return refuse(ErrDenied, "user %q lacks the %s right on %s", s.info.Identity.Name, right, d)
}

// authorize checks that the client may read from or write to d and, if that
// would make it, that it may do that too.
func (s *Session) authorize(right auth.Right, d message.Destination) error {
	if err := s.checkRight(right, d); err != nil {
		return err
	}
	owner, exists := s.broker.registry.ownerOf(d)
	switch {
	case d.Kind.IsTemporary() && !exists:
		return errGone(d)
	case d.Kind.IsTemporary() && right == auth.Read && owner != s:
		return refuse(ErrDenied, "only its owner may consume from the temporary destination %s", d)
	case exists || right == auth.Read && policy.IsPattern(d.Name):
		return nil
	case right == auth.Write && s.broker.rules.Load().onlyForwards(d), right == auth.Write && s.broker.rules.Load().answersStatistics(d):
		return nil
	}
	if err := s.checkRight(auth.Admin, d); err != nil {
		return err
	}
	return s.broker.checkRoom()
}

// onlyForwards reports whether d is a composite destination, which a send does not make.
func (r *rules) onlyForwards(d message.Destination) bool {
	for _, composite := range r.Composites {
		if composite.From.Kind == d.Kind && !composite.Keep && policy.Match(composite.From.Name, d.Name) {
			return true
		}
	}
	return false
}

// reauthorize ends the consumers that the rules in force do not allow.
func (s *Session) reauthorize() {
	for _, c := range s.allConsumers() {
		for _, d := range c.spec.Destinations {
			if err := s.checkRight(auth.Read, d); err != nil {
				c.end(err)
				break
			}
		}
	}
}
