package core

import (
	"hash/crc32"
	"maps"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/cursors"
)

// A queue follows this many groups by name. Further ones share slots by hash,
// which keeps each with one consumer all the same.
const (
	maxNamedGroups    = 1 << 16
	maxGroupNameBytes = 256
	groupSlots        = 1 << 10
)

// groups says which consumer owns each message group of a queue.
//
// A class's reader never waits for an owner that has no room. It passes the
// message, and the owner gets a reader of its own from there on, with which it
// fetches its groups' messages until it has caught up.
type groups struct {
	named  map[string]*attachment
	hashed map[uint32]*attachment
}

func slotOf(group string) uint32 { return crc32.ChecksumIEEE([]byte(group)) % groupSlots }

func (g *groups) ownerOf(group string) *attachment {
	if group == "" {
		return nil
	}
	if owner := g.named[group]; owner != nil || len(g.hashed) == 0 {
		return owner
	}
	return g.hashed[slotOf(group)]
}

func (g *groups) assign(group string, a *attachment) {
	if g.named == nil {
		g.named, g.hashed = map[string]*attachment{}, map[uint32]*attachment{}
	}
	if len(g.named) < maxNamedGroups && len(group) <= maxGroupNameBytes {
		if a.groupNames == nil {
			a.groupNames = map[string]struct{}{}
		}
		group = strings.Clone(group)
		g.named[group], a.groupNames[group] = a, struct{}{}
	} else {
		g.hashed[slotOf(group)] = a
	}
	a.groups++
}

// groupOf returns the group by which e is dispatched, or "".
func (q *queue) groupOf(e *cursors.Entry) string {
	if q.exclusive != nil || q.subscription != nil && !q.subscription.shared {
		return ""
	}
	return message.Message(e.Data).Field(message.GroupID)
}

// followGroupLocked notes that a has been given m, which may begin or end its group.
func (q *queue) followGroupLocked(a *attachment, group string, m message.Message, e *cursors.Entry) {
	if q.groups.ownerOf(group) == nil {
		q.groups.assign(group, a)
	}
	// While a lags, later messages of the group may have been left for it already.
	if m.Field(message.GroupSeq) != "-1" || a.lag != nil || q.groups.named[group] == nil {
		return
	}
	delete(q.groups.named, group)
	delete(a.groupNames, group)
	a.groups--
	for _, t := range q.tiers {
		for _, k := range t.classes {
			if k != a.class {
				k.reader.RewindTo(e)
				q.upkeep.unfinished = true
			}
		}
	}
}

// leaveFor makes k's reader pass e, which only owner may have.
func leaveFor(owner *attachment, k *class, e *cursors.Entry) {
	switch {
	case owner.class != k:
	case owner.lag == nil:
		owner.lag = k.reader.Fork()
		k.lagging = append(k.lagging, owner)
	default:
		owner.lag.RewindTo(e)
	}
	k.reader.Skip()
}

// stepLaggingLocked delivers one message that was left for a member of k.
func (q *queue) stepLaggingLocked(k *class) bool {
	for i := len(k.lagging) - 1; i >= 0; i-- {
		if a := k.lagging[i]; a.isReady() && q.stepLagLocked(a) {
			return true
		}
	}
	return false
}

func (q *queue) stepLagLocked(a *attachment) bool {
	k := a.class
	for range maxPasses {
		waitingBefore := k.waiting
		k.waiting = false
		e := q.peekLocked(k, a.lag)
		stalled := k.waiting
		k.waiting = stalled || waitingBefore
		switch {
		case stalled:
			return false
		case e == nil || !a.lag.IsBehind(k.reader):
			a.catchUp()
			return false
		case !k.reader.HasPassed(e): // It is more urgent than what was left, and the class sees it first.
			return false
		}
		if group := q.groupOf(e); q.groups.ownerOf(group) == a {
			return q.deliverLocked(a, a.lag, e, group)
		}
		a.lag.Skip()
	}
	q.yieldLocked(k)
	return false
}

func (a *attachment) catchUp() {
	if a.lag != nil {
		a.lag.Close()
		a.lag, a.class.lagging = nil, without(a.class.lagging, a)
	}
}

// releaseGroupsLocked frees the groups of an owner that leaves.
func (q *queue) releaseGroupsLocked(owner *attachment) {
	for group := range owner.groupNames {
		delete(q.groups.named, group)
	}
	maps.DeleteFunc(q.groups.hashed, func(_ uint32, a *attachment) bool { return a == owner })
	owner.groups, owner.groupNames = 0, nil
	q.restartReadersLocked()
}

func (q *queue) releaseAllGroupsLocked() {
	if len(q.groups.named)+len(q.groups.hashed) == 0 {
		return
	}
	for _, a := range q.attachments.members {
		a.groups, a.groupNames = 0, nil
	}
	q.groups = groups{}
	q.restartReadersLocked()
}

// restartReadersLocked has every class look again at what it has passed.
func (q *queue) restartReadersLocked() {
	for _, t := range q.tiers {
		for _, k := range t.classes {
			lagging := k.lagging
			k.lagging = nil
			for _, a := range lagging {
				a.catchUp()
			}
			k.reader.Restart()
		}
	}
}
