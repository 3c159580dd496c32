package core

import (
	"strings"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/internal/settle"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// endWithEmpty, as a property of a request for statistics or in its destination's name, asks for an empty reply after the last.
const endWithEmpty = rules.DestinationStatistics + ".List.End.With.Null"

// request carries out what a client has sent to one of the broker's services, at once or when tx commits.
func (s *Session) request(r *route.Route, m message.Message, tx *Tx) error {
	replyTo, _ := message.ParseDestination(strings.Clone(m.Field(message.ReplyTo)))
	carryOut, answers := func() { s.broker.answerStatistics(r.To[0], replyTo, m) }, true
	if r.Service == rules.Scheduler {
		request, err := settle.JobRequestOf(m)
		if err != nil {
			return err
		}
		carryOut = func() { s.changes.inBackground(func() error { return s.broker.settler.Scheduler.Answer(request) }) }
		answers = !request.ReplyTo.IsZero()
	}
	if answers {
		if err := s.rights.checkReplyTo(replyTo); err != nil {
			return err
		}
	}
	if tx == nil {
		carryOut()
	} else {
		tx.requests, tx.sent = append(tx.requests, carryOut), tx.sent+commit.CostOf(m)
	}
	return nil
}

// answerStatistics replies with each set of figures twice over: as a JSON body, and as typed properties.
func (b *Broker) answerStatistics(asked, replyTo message.Destination, request message.Message) {
	advisor := &b.registry.Advisor
	correlation := strings.Clone(request.Field(message.CorrelationID))
	_, terminate := request.Property(endWithEmpty)
	advisor.Announce(func(ch *commit.Change) {
		replies := b.statistics(asked)
		if terminate || strings.Contains(asked.Name, endWithEmpty) {
			replies = append(replies, nil)
		}
		if b.memory.IsFull() {
			b.shared.Retired.Unheard.Add(int64(len(replies)))
			return
		}
		r := b.registry.Router.To(replyTo)
		for _, figures := range replies {
			r.Send(ch, advisor.Compose(figures, func(builder *message.Builder) {
				builder.SetField(message.CorrelationID, correlation)
				builder.SetField(message.Report, message.StatisticsReport)
				for name, figure := range figures {
					switch figure := figure.(type) { // Java cannot read a long where ActiveMQ gives an int.
					case int:
						builder.AddProperty(name, message.IntValue(message.Int, int64(figure)))
					case int64:
						builder.AddProperty(name, message.IntValue(message.Long, figure))
					case string:
						builder.AddProperty(name, message.StringValue(figure))
					}
				}
			}), nil, "")
		}
	})
}

func (b *Broker) statistics(asked message.Destination) (replies []route.Object) {
	switch {
	case strings.HasPrefix(asked.Name, rules.BrokerStatistics):
		stats := b.Admin().Stats()
		figures := b.figuresOf(stats.Backlog, stats.Totals, stats.Consumers)
		addUsage(figures, "memory", stats.Memory)
		addUsage(figures, "store", stats.Store)
		addUsage(figures, "temp", stats.Temp)
		return []route.Object{figures}
	case strings.HasPrefix(asked.Name, rules.SubscriptionStatistics):
		return b.consumerStatistics()
	}
	pattern := strings.TrimPrefix(strings.ReplaceAll(asked.Name, "."+endWithEmpty, ""), rules.DestinationStatistics)
	b.Admin().newSurvey(false).each(func(_ int, stats *DestinationDetail) {
		if d, ok := stats.Address.Destination(); ok && d.Kind == asked.Kind && policy.Match(strings.TrimPrefix(pattern, "."), d.Name) {
			figures := b.figuresOf(stats.Backlog, stats.Totals, stats.Consumers)
			figures["destinationName"] = d.String()
			addUsage(figures, "memory", stats.Memory)
			replies = append(replies, figures)
		}
	})
	return replies
}

func (b *Broker) figuresOf(backlog Backlog, totals Totals, consumers int) route.Object {
	return route.Object{
		"brokerName": b.name, "brokerId": b.name, "size": backlog.Depth, "inflightCount": backlog.InFlight,
		"enqueueCount": totals.Enqueued, "dequeueCount": totals.Acknowledged, "expiredCount": totals.Expired,
		"dispatchCount":      totals.Acknowledged + totals.Redelivered + backlog.InFlight,
		"averageMessageSize": backlog.Bytes / max(backlog.Depth, 1), "consumerCount": int64(consumers),
	}
}

func addUsage(figures route.Object, name string, use Gauge) {
	figures[name+"Usage"], figures[name+"Limit"] = use.Used, use.Limit
	figures[name+"PercentUsage"] = int(use.Used * 100 / max(use.Limit, 1))
}

func (b *Broker) consumerStatistics() (replies []route.Object) {
	b.Admin().newSurvey(true).each(func(_ int, detail *DestinationDetail) {
		if kind := detail.Kind; kind == message.Topic.String() || kind == message.TempTopic.String() {
			return // Its consumers are listed with their subscriptions.
		}
		for _, c := range detail.Attached {
			if c.OnlyHolds {
				continue
			}
			replies = append(replies, route.Object{
				"brokerName": b.name, "brokerId": b.name, "destinationName": detail.Name, "clientId": c.ClientID, "selector": c.Selector,
				"dequeueCounter": c.Settled, "dispatchedCounter": c.Settled + c.Unsettled, "dispatchedQueueSize": c.Unsettled,
				"prefetchSize": c.Prefetch,
			})
		}
	})
	return replies
}
