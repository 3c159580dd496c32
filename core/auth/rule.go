package auth

import (
	"slices"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// Right is something that may be done to a destination. None implies another.
type Right uint8

const (
	// Read is consuming or browsing.
	Read Right = iota
	// Write is sending.
	Write
	// Admin is creating a destination, which its first use does, or deleting it.
	Admin
)

// String returns read, write or admin.
func (r Right) String() string { return [...]string{"read", "write", "admin"}[r] }

// Everyone is the group of all who have logged in, anonymous clients included.
const Everyone = "*"

// Rule grants rights to groups.
type Rule struct {
	// Destination is a name or a pattern. If its kind is temporary, the name is
	// ignored and the rule is for all temporary queues and topics; while there is
	// no such rule, everyone has every right to those.
	Destination        message.Destination
	Read, Write, Admin []string
}

func (r *Rule) covers(d message.Destination) bool {
	if d.Kind.IsTemporary() {
		return r.Destination.Kind.IsTemporary()
	}
	return r.Destination.Kind == d.Kind && policy.Covers(r.Destination.Name, d.Name)
}

func (r *Rule) grants(id Identity, right Right) bool {
	groups := [...][]string{Read: r.Read, Write: r.Write, Admin: r.Admin}[right]
	return slices.ContainsFunc(groups, func(group string) bool {
		return group == Everyone || slices.Contains(id.Groups, group)
	})
}

// Allows reports whether id has the right to d. If d is a pattern, one rule
// must grant the right to all that it matches.
func (a *Authority) Allows(id Identity, right Right, d message.Destination) bool {
	if a == nil || len(a.rules) == 0 {
		return true
	}
	covered := false
	for i := range a.rules {
		if rule := &a.rules[i]; rule.covers(d) {
			if rule.grants(id, right) {
				return true
			}
			covered = true
		}
	}
	return d.Kind.IsTemporary() && !covered
}
