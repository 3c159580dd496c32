package core

import (
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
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

func costOf(m message.Message) int64 { return int64(len(m) + cursors.Overhead) }

func asksToBeRetained(m message.Message) bool {
	value, _ := m.Property(message.Retain)
	return strings.EqualFold(value.String(), "true")
}

func (h *history) add(e *message.Envelope, retain bool, recovery policy.Recovery, now int64) (taken int64) {
	m := remembered{e.Message, e.Note, now}
	if !retain {
		h.recent = append(h.recent, m)
		h.bytes += int64(len(m.message))
		return costOf(m.message) - h.trim(recovery, now)
	}
	taken = -h.forgetRetained()
	if len(m.message.Body()) > 0 || m.message.BodyKind() == message.StructuredBody { // An empty body only clears.
		m.note = m.note.Clone()
		m.note.Retained = true
		h.retained = &m
		taken += costOf(m.message)
	}
	return taken
}

func (h *history) forgetRetained() (freed int64) {
	if h.retained != nil {
		freed, h.retained = costOf(h.retained.message), nil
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
	return costOf(oldest)
}

// fitHistoryLocked has a topic that has just remembered a message keep all
// histories within their bound. A retained message goes last, and only if it is that one.
func (t *topic) fitHistoryLocked(retained bool) {
	b, h := t.broker, &t.history
	for b.memory.remembered.Load() > b.memory.percent(rememberedPercent) {
		switch {
		case len(h.recent) > 0:
			b.chargeHistory(-h.forgetOldest())
		case retained && h.retained != nil:
			b.chargeHistory(-h.forgetRetained())
		default:
			return
		}
		if !t.forgetful {
			t.forgetful = true
			b.log.Warn().Stringer("destination", t.destination).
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

// greetLocked makes a new subscription known to its topics and, if it is
// retroactive, gives it what they remember. The registry's lock keeps newer
// messages from it meanwhile.
func (b *Broker) greetLocked(q *queue, sub *subscription) {
	ch := b.newChange()
	greeted := map[*topic]bool{}
	for _, d := range sub.topics {
		for _, t := range b.registry.topicsMatchingLocked(d) {
			var past []remembered
			t.mu.Lock()
			t.audience.Store(nil)
			if !greeted[t] && (sub.retroactive || t.policy.Load().AlwaysRetroactive) {
				past, greeted[t] = t.history.all(), true
			}
			t.mu.Unlock()
			for _, m := range past {
				ch.replay(q, t, m)
			}
		}
	}
	ch.commit()
}

func (ch *change) replay(q *queue, t *topic, m remembered) {
	note := m.note.Clone()
	note.Destination = t.destination
	e := message.Envelope{Message: m.message, Note: note, Destination: t.destination}
	if expires := e.Expires(); (expires == 0 || expires > ch.time()) && q.subscription.wants(&e, nil) {
		ch.begin(&e, t.destination.Name)
		ch.place(q, note.Encode())
	}
}
