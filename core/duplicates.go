package core

import (
	"cmp"
	"strings"

	"github.com/ferrymq/ferry/core/internal/duplicate"
	"github.com/ferrymq/ferry/core/message"
)

// Sender names a message for the duplicate check. ID is any text that stays the same when its client
// reconnects as the same user, and Sequence numbers the messages under that ID. An empty ID is not checked.
type Sender struct {
	ID       string
	Sequence uint64
	// Whole says that ID names this one message, and is remembered as a message.DuplicateID is.
	// Unless it is Whole or Alone, a Sender gives way to a message's own DuplicateID.
	Whole, Alone bool
}

// sendName is what the duplicate check is to know a send by. Unless it is alone, the message may have a better one.
type sendName struct {
	duplicate.Send
	alone bool
}

// SendOnce is Send, except that it drops a message which the broker has already taken, even if that has been
// consumed. The duplicate is confirmed once the original is on disk. Sequences may come in any order, and
// those of a transaction count from its commit.
//
// A message that went to the store is known across a crash, and any other until the broker stops.
// Limits.DuplicateWindow and Limits.DuplicateSenders say for how long.
func (p *Producer) SendOnce(m message.Message, tx *Tx, from Sender) error {
	if p.session.info.Bridge {
		from = cmp.Or(bridgedSender(m), from)
	}
	if from.ID == "" {
		return p.Send(m, tx)
	}
	if from.Whole {
		return p.send(m, tx, sendName{duplicate.SendOfID(p.session.info.Identity.Name, "", from.ID), true})
	}
	if from.ID != p.senderID {
		p.senderID, p.senderKey = strings.Clone(from.ID), duplicate.KeyOf(p.session.info.Identity.Name, from.ID)
	}
	return p.send(m, tx, sendName{duplicate.Send{Key: p.senderKey, Sequence: from.Sequence}, from.Alone})
}

// duplicateIDOf names m by its message.DuplicateID, if it has one that counts. That holds only for where
// it is being sent, since a consumer that passes a message on to the next queue often leaves its properties as they are.
func (p *Producer) duplicateIDOf(m message.Message) duplicate.Send {
	value, _ := m.Property(message.DuplicateID)
	id, to := cmp.Or(value.Text(), value.String()), message.ListOf(p.route.To)
	if id == "" || !p.route.Policy.SuppressDuplicates {
		return duplicate.Send{}
	}
	if to.Kind == message.Exchange { // Where a key is a destination's name, the two are one place.
		switch r := to.Routing(); {
		case len(r.CC)+len(r.BCC) > 0:
		case r.Exchange == "":
			to, _ = message.ParseDestination(r.Key)
		case r.Exchange == message.TopicExchange:
			to = message.Destination{Kind: message.Topic, Name: r.Key}
		}
	}
	return duplicate.SendOfID(p.session.info.Identity.Name, to.String(), id)
}

// dropsDuplicate reports whether the broker has a send already, or tx has.
func (s *Session) dropsDuplicate(once duplicate.Send, tx *Tx) bool {
	if tx != nil && tx.checked.Has(once) {
		s.broker.registry.Duplicates.Dropped.Add(1)
		return true
	}
	return s.changes.pending().DropsDuplicate(once)
}

// DuplicateStats describes the duplicate check.
type DuplicateStats struct {
	// Dropped counts the messages that were sent again.
	Dropped int64 `json:"dropped"`
	// Senders are those that it remembers. One counts again for each gap in its sequences.
	Senders Gauge `json:"senders"`
	// ForgottenEarly counts the senders that made way for others before their window had passed.
	ForgottenEarly int64 `json:"forgottenEarly"`
	// IDs and IDsForgottenEarly are the same for messages' own ids.
	IDs               Gauge `json:"ids"`
	IDsForgottenEarly int64 `json:"idsForgottenEarly"`
}

func (b *Broker) duplicateStats() DuplicateStats {
	table, limits := &b.registry.Duplicates, b.Limits()
	runs, evicted := table.Usage(false)
	ids, evictedIDs := table.Usage(true)
	return DuplicateStats{
		Dropped: table.Dropped.Load(), Senders: Gauge{int64(runs), int64(limits.DuplicateSenders)}, ForgottenEarly: evicted,
		IDs: Gauge{int64(ids), int64(limits.DuplicateIDs)}, IDsForgottenEarly: evictedIDs,
	}
}
