package core

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/duplicate"
	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/internal/settle"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// Producer sends to one destination, or one list. Its methods are intake methods.
type Producer struct {
	session *Session
	// plan is where its destinations lead, and route where its latest message does. They differ only behind a headers exchange.
	plan, route *route.Route
	// keepsRoute says that route has just been found for the message in hand, and that the client will be told of it.
	keepsRoute bool

	wait quota.Wait[blockReason]
	// heldBack says that a message waits to be sent again.
	heldBack bool
	// parked is the size of the largest message held back, if large. It counts as still being read.
	parked  int64
	waitLog timer.LogLimit

	// What its messages have been like, by which Room guesses.
	usualCost  int64
	persistent bool

	// senderKey is that of senderID, the latest that SendOnce was given.
	senderID  string
	senderKey duplicate.Key
}

// Producer checks the names and the client's rights, and makes the destinations.
func (s *Session) Producer(to ...message.Destination) (*Producer, error) {
	to, err := checkList(to)
	if err != nil {
		return nil, err
	}
	p := &Producer{session: s}
	if err := p.findRoute(to); err != nil {
		return nil, err
	}
	s.producers[p] = struct{}{}
	return p, nil
}

// checkList returns each of the destinations once, in memory of its own.
func checkList(list []message.Destination) ([]message.Destination, error) {
	if len(list) == 0 {
		return nil, refuse(ErrInvalid, "no destination is named")
	}
	if len(list) > route.MaxListLength {
		return nil, refuse(ErrLimit, "the list has %d destinations, and the limit is %d", len(list), route.MaxListLength)
	}
	var distinct []message.Destination
	for _, d := range list {
		if err := checkDestination(d); err != nil {
			return nil, err
		}
		if d.Kind == message.Exchange && len(list) > 1 {
			return nil, refuse(ErrInvalid, "an exchange cannot be part of a list of destinations")
		}
		if !slices.Contains(distinct, d) {
			distinct = append(distinct, message.Destination{Kind: d.Kind, Name: strings.Clone(d.Name)})
		}
	}
	return distinct, nil
}

func checkName(what, name string) error {
	switch {
	case len(name) > route.MaxNameBytes:
		return refuse(ErrInvalid, "the %s is %d bytes long, and the limit is %d", what, len(name), route.MaxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return refuse(ErrInvalid, "the %s %q is not UTF-8 text", what, name)
	}
	return nil
}

func checkDestination(d message.Destination) error {
	if d.Kind == message.Exchange {
		return checkKeys(new(d.Routing()))
	}
	switch err := checkName("destination's name", d.Name); {
	case err != nil:
		return err
	case d.Name == "":
		return refuse(ErrInvalid, "the destination's name is empty")
	case strings.Contains(d.Name, ","):
		return refuse(ErrInvalid, "the destination's name %q has a comma, which divides a list of names", d.Name)
	}
	return nil
}

func (p *Producer) findRoute(to []message.Destination) error {
	s := p.session
	for {
		checked := s.broker.rules()
		for _, d := range to {
			if len(to) > 1 && checked.ServiceAt(d) != rules.NoService {
				return refuse(ErrInvalid, "%s takes requests to the broker, and cannot be part of a list", d)
			}
			if err := s.rights.authorize(auth.Write, d); err != nil {
				return err
			}
		}
		r := s.broker.registry.Router.To(to...)
		if !r.Missing.IsZero() {
			return route.ErrGone(r.Missing)
		}
		if r.Internal {
			return refuse(ErrDenied, "cannot publish to internal exchange '%s'", r.Routing.Exchange)
		}
		if r.Rules == checked { // Otherwise a reload has come between.
			p.plan, p.route = r, r
			s.routes.keep(r)
			return nil
		}
	}
}

func (p *Producer) refreshRoute() error {
	if !p.plan.IsStale() {
		return nil
	}
	return p.findRoute(p.plan.To)
}

// routeFor finds the route that m takes now.
func (p *Producer) routeFor(m message.Message) error {
	if p.keepsRoute {
		return nil
	}
	err := p.refreshRoute()
	if err == nil {
		p.route = p.plan.Again(p.route, m)
	}
	return err
}

// Send takes ownership of m, gives it its id, and sends it, within tx unless that
// is nil. After ErrFull the caller still owns it.
func (p *Producer) Send(m message.Message, tx *Tx) error { return p.send(m, tx, sendName{}) }

func (p *Producer) send(m message.Message, tx *Tx, once sendName) error {
	s := p.session
	if s.changes.isBusy() {
		return ErrFull
	}
	if tx != nil && tx.branch != nil {
		return tx.branch.send(p, m, once)
	}
	err := p.check(m, tx)
	if err == nil && m.HasDirectives() && !once.alone {
		once.Send = cmp.Or(p.duplicateIDOf(m), once.Send)
	}
	if err != nil || !once.IsZero() && s.dropsDuplicate(once.Send, tx) {
		p.endWait()
		return err
	}
	if p.route.Service != rules.NoService {
		return s.request(p.route, m, tx)
	}
	timetable, err := p.admit(m, tx)
	if err != ErrFull { //nolint:errorlint // It is never wrapped, and this is the hot path.
		p.endWait()
	}
	if err != nil {
		return err
	}
	if p.route.Rules.PopulateUserID && !s.info.Trusted {
		m = m.WithUser(cmp.Or(s.info.Identity.Name, "anonymous"))
	}
	ch := s.changes.pending()
	send := settle.Send{Route: p.route, Message: m, Timetable: timetable, Publisher: s.info.ClientID, Once: once.Send, Refusable: tx == nil}
	if s.stamp(m, p.route.Rules, ch.Now()); tx != nil {
		err = tx.add(&send)
	} else if q := s.broker.settler.Post(ch, &send); q != nil {
		err = errAtMaximum(q)
	}
	if ch.IsLarge() {
		s.changes.commit()
	}
	return err
}

// check settles m's persistence, and says whether it may be sent at all.
func (p *Producer) check(m message.Message, tx *Tx) error {
	if err := p.routeFor(m); err != nil {
		return err
	}
	r := p.route
	if limit := r.Rules.Limits.MessageBytes; int64(len(m)) > limit && !fitsAsSent(m, limit) {
		return refuse(ErrTooLarge, "the message is %d bytes, and the limit is %d (limits.message)", len(m), limit)
	}
	if forced := r.Rules.ForcePersistent; forced != nil {
		m.SetPersistent(*forced)
	} else if r.PersistentByDefault && !m.PersistenceStated() {
		m.SetPersistent(true)
	}
	if tx != nil {
		return tx.prepare(r, m)
	}
	return nil
}

// admit says whether m may be sent now, and reserves the disk's room for it if so.
func (p *Producer) admit(m message.Message, tx *Tx) (*settle.Timetable, error) {
	timetable, err := settle.TimetableOf(m)
	if err != nil {
		return nil, err
	}
	p.usualCost, p.persistent = max(commit.CostOf(m), p.usualCost-p.usualCost/8), m.Persistent()
	staged := tx != nil && tx.stage != nil
	reason := p.blockReasonFor(m, timetable != nil, staged)
	if reason.limit == "" && (p.persistent || timetable != nil || staged) {
		ch := p.session.changes.pending()
		if need := settle.Need(ch, p.route, m, timetable); tx == nil && !ch.Reserve(need) || tx != nil && !tx.reserve(need, m) {
			if staged {
				need.Bytes, need.Queues = 2*need.Bytes, max(need.Queues, 1)
			}
			if largest := p.session.changes.storeStatus().LargestFor(need); largest > 0 && need.Bytes > largest {
				return nil, errDiskTooSmall(need.Bytes, largest)
			}
			reason = blockReason{limit: LimitDisk, need: need}
		}
	}
	if reason.limit != "" {
		return nil, p.holdBack(reason, m, tx)
	}
	return timetable, nil
}

// fitsAsSent measures a message as its sender did, who was told the limit:
// without the copy of its properties. Even so it must be one that a store takes.
func fitsAsSent(m message.Message, limit int64) bool {
	const maxStoredBytes = 1<<31 - 1<<19
	return m.Encoding() != message.Plain && int64(len(m.Payload())) <= limit && len(m) <= maxStoredBytes
}

// stamp gives a message its id and its times.
func (s *Session) stamp(m message.Message, r *rules.Rules, now int64) {
	m.SetOrigin(s.id, s.changes.nextSequence())
	timestamp, expires := m.Timestamp(), m.Expires()
	if timestamp == 0 {
		timestamp = now
	}
	if r.Stamping != nil {
		timestamp, expires = restamp(r.Stamping, timestamp, expires, now)
	}
	m.SetTimes(timestamp, expires)
}

func restamp(s *policy.Stamping, timestamp, expires, now int64) (int64, int64) {
	lifetime := s.DefaultLifetime.Milliseconds()
	if expires > 0 {
		lifetime = expires - timestamp
	}
	if most := s.MaxLifetime.Milliseconds(); most > 0 && lifetime > most {
		lifetime = most
	}
	switch {
	case s.FutureOnly && now+lifetime <= expires:
		return timestamp, expires
	case lifetime > 0:
		return now, now + lifetime
	default:
		return now, expires
	}
}

// Withdraw says that the message which got ErrFull will not be sent again.
func (p *Producer) Withdraw() { p.endWait() }

// Close forgets the producer. What it has sent is not affected.
func (p *Producer) Close() {
	p.endWait()
	delete(p.session.producers, p)
}
