package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
)

// scene is what an explanation is made from. Explaining is pure logic over it.
type scene struct {
	now     time.Time
	broker  core.BrokerStats
	all     []core.DestinationStats
	bridges []Bridge
	// head returns the first waiting message of a queue or subscription, or nil.
	head func(core.Address) *message.Envelope

	// searches is how many more destinations may have every name compared with
	// theirs. It keeps the check of a whole broker linear.
	searches int
	// holders remembers who takes the most of each limit.
	holders map[string][]string
}

// explainDestination explains a destination. A topic's subscriptions follow it in subjects.
func (s *scene) explainDestination(subjects []core.DestinationDetail, limit int) Explanation {
	d := &subjects[0]
	s.searches = limit
	found := slices.Concat(s.checkStore(), s.checkStarved(d), s.checkDelays(d.Address, d.Backlog), checkRestart(d.Address, d.Backlog))
	for i := range subjects {
		found = append(found, s.check(&subjects[i])...)
	}
	for _, b := range s.bridges {
		if b.Local == d.Address {
			found = append(found, s.checkBridge(b)...)
		}
	}
	e := rank(found, limit)
	e.Destination = d.Address
	switch {
	case !e.Healthy:
		e.Summary = fmt.Sprintf("%s needs attention: %s.", d.Address, count(len(e.Findings)+e.Omitted, "finding"))
	case d.Depth == 0 && d.Scheduled+d.Retrying > 0:
		e.Summary = fmt.Sprintf("%s is waiting: it has %s not yet due.", d.Address, count(d.Scheduled+d.Retrying, "message"))
	default:
		e.Summary = fmt.Sprintf("%s is healthy: %s.", d.Address, activity(d.Backlog, d.Consumers, d.Totals))
	}
	return e
}

// explainBroker checks every destination, the deepest first, and the broker's limits.
func (s *scene) explainBroker(subjects []core.DestinationDetail, limit int) Explanation {
	s.searches = limit
	order := make([]*core.DestinationDetail, len(subjects))
	for i := range subjects {
		order[i] = &subjects[i]
	}
	slices.SortFunc(order, func(a, b *core.DestinationDetail) int {
		return cmp.Or(cmp.Compare(b.Depth, a.Depth), cmp.Compare(a.Address, b.Address))
	})
	found := slices.Concat(s.checkStore(), s.checkLimits(), s.checkDelays("", s.broker.Backlog), checkRestart("", s.broker.Backlog))
	for _, b := range s.bridges {
		found = append(found, s.checkBridge(b)...)
	}
	for _, d := range order {
		found = append(found, s.check(d)...)
	}
	e := rank(found, limit)
	if e.Healthy {
		e.Summary = fmt.Sprintf("The broker is healthy: %s.", activity(s.broker.Backlog, s.broker.Consumers, s.broker.Totals))
	} else {
		e.Summary = fmt.Sprintf("The broker needs attention: %s.", count(len(e.Findings)+e.Omitted, "finding"))
	}
	return e
}

// check finds what is wrong with one queue, topic or subscription.
func (s *scene) check(d *core.DestinationDetail) []Finding {
	var found []Finding
	consumers := slices.DeleteFunc(slices.Clone(d.Attached), func(c core.ConsumerStats) bool { return c.Browser })
	switch {
	case isTopic(&d.DestinationStats):
		found = s.checkTopic(d)
	case d.Paused:
		found = checkPaused(d)
	case len(consumers) == 0:
		found = s.checkUnattended(d)
	default:
		found = append(s.checkSelectors(d, consumers), s.checkStalls(d, consumers)...)
	}
	found = slices.Concat(found, checkRedelivery(d), checkCursor(d), s.checkBlocked(d))
	for i := range found {
		found[i].Destination = d.Address
	}
	return found
}

// rank puts problems before warnings, and sets the notices apart.
func rank(found []Finding, limit int) Explanation {
	of := func(severity Severity) []Finding {
		matching := []Finding{}
		for _, f := range found {
			if f.Severity == severity {
				matching = append(matching, f)
			}
		}
		return matching
	}
	findings, notices := append(of(Problem), of(Warning)...), of(Notice)
	shown := min(len(findings), limit)
	return Explanation{
		Healthy: len(findings) == 0, Findings: findings[:shown], Omitted: len(findings) - shown,
		Notices: notices[:min(len(notices), limit)],
	}
}

func activity(b core.Backlog, consumers int, t core.Totals) string {
	return fmt.Sprintf("%s, %s waiting, %s in flight, %s acknowledged since the start",
		count(consumers, "consumer"), count(b.Waiting(), "message"), number(b.InFlight), number(t.Acknowledged))
}

func isTopic(d *core.DestinationStats) bool {
	return d.Kind == message.Topic.String() || d.Kind == message.TempTopic.String()
}
