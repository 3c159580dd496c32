package route

import (
	"strings"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// history is what a topic keeps, in memory, for retroactive subscribers: its
// retained message, and the recent ones that its recovery policy covers. The
// methods that change it return the memory that they take or free.
type history struct {
	retained *remembered
	recent   []remembered
	bytes    int64 // of recent
}

type remembered struct {
	message message.Message
	note    *message.Note
	at      int64
}

func (t *Topic) charge(bytes int64) {
	if m := t.registry.Memory; bytes != 0 {
		m.History.Add(bytes)
		m.Charge(bytes)
	}
}

// isToBeRetained is false of a nil m.
func isToBeRetained(m message.Message) bool {
	if m == nil || !m.HasDirectives() {
		return false
	}
	value, _ := m.Property(message.Retain)
	return strings.EqualFold(value.String(), "true")
}

func (h *history) add(e *message.Envelope, retain bool, recovery policy.Recovery, now int64) (taken int64) {
	m := remembered{e.Message, e.Note, now}
	if !retain {
		h.recent = append(h.recent, m)
		h.bytes += int64(len(m.message))
		return commit.CostOf(m.message) - h.trim(recovery, now)
	}
	taken = -h.forgetRetained()
	if len(m.message.Body()) > 0 || m.message.BodyKind() == message.StructuredBody { // An empty body only clears.
		m.note = m.note.Clone()
		m.note.Retained = true
		h.retained = &m
		taken += commit.CostOf(m.message)
	}
	return taken
}

func (h *history) forgetRetained() (freed int64) {
	if h.retained != nil {
		freed, h.retained = commit.CostOf(h.retained.message), nil
	}
	return freed
}

func (h *history) trim(r policy.Recovery, now int64) (freed int64) {
	for len(h.recent) > 0 && (r == policy.Recovery{} ||
		r.Count > 0 && len(h.recent) > r.Count || r.Bytes > 0 && h.bytes > r.Bytes || r.Age > 0 && h.nextDue(r) <= now) {
		freed += h.forgetOldest()
	}
	return freed
}

func (h *history) forgetOldest() (freed int64) {
	oldest := h.recent[0].message
	h.recent[0], h.recent = remembered{}, h.recent[1:]
	h.bytes -= int64(len(oldest))
	return commit.CostOf(oldest)
}

// fitHistoryLocked has a topic that has just remembered a message keep all
// histories within their bound. A retained message goes last, and only if it is that one.
func (t *Topic) fitHistoryLocked(retained bool) {
	m, h := t.registry.Memory, &t.history
	for m.History.Load() > m.Percent(quota.HistoryPercent) {
		switch {
		case len(h.recent) > 0:
			t.charge(-h.forgetOldest())
		case retained && h.retained != nil:
			t.charge(-h.forgetRetained())
		default:
			return
		}
		if !t.forgetful {
			t.forgetful = true
			t.registry.Log.Warn().Stringer("destination", t.Destination).
				Msg("topics remember as much as half of limits.memory; retroactive subscribers will get less than was asked for")
		}
	}
}

// nextDue returns when the oldest message will be too old, or 0.
func (h *history) nextDue(r policy.Recovery) int64 {
	if r.Age == 0 || len(h.recent) == 0 {
		return 0
	}
	return h.recent[0].at + r.Age.Milliseconds()
}

func (h *history) clear() (freed int64) { return h.forgetRetained() + h.trim(policy.Recovery{}, 0) }

func (h *history) all() []remembered {
	var all []remembered
	if h.retained != nil {
		all = append(all, *h.retained)
	}
	return append(all, h.recent...)
}

// greet adds to ch what the topic remembers for a new subscription, and returns its next subscribers.
// Until those are set, newer messages wait for the registry's write lock, which the caller holds.
func (t *Topic) greet(ch *commit.Change, q *queue.Queue) *subscribers {
	var past []remembered
	t.mu.Lock()
	before := t.subscribers.Swap(nil)
	if q.Subscription.Retroactive || t.Policy().AlwaysRetroactive {
		past = t.history.all()
	}
	t.mu.Unlock()
	for _, m := range past {
		t.replay(ch, q, m)
	}
	return before.with(q)
}

func (t *Topic) replay(ch *commit.Change, q *queue.Queue, m remembered) {
	note := m.note.Clone()
	note.Destination = t.Destination
	e := message.Envelope{Message: m.message, Note: note, Destination: t.Destination}
	if expires := e.Expires(); (expires == 0 || expires > ch.Now()) && q.Subscription.Wants(&e, "") {
		ch.Begin(&e, t.Destination.Name)
		ch.Place(q, note.Encode())
	}
}
