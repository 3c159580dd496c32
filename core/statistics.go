package core

import (
	"strings"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// The names of ActiveMQ's statistics plugin. A request is any message with a reply-to.
const (
	statisticsPrefix       = "ActiveMQ.Statistics."
	destinationStatistics  = statisticsPrefix + "Destination"
	brokerStatistics       = statisticsPrefix + "Broker"
	subscriptionStatistics = statisticsPrefix + "Subscription"
	// endWithEmpty, as a property or in the name, asks for an empty reply after the last.
	endWithEmpty = destinationStatistics + ".List.End.With.Null"
)

func (r *rules) answersStatistics(d message.Destination) bool {
	return r.Statistics && (strings.HasPrefix(d.Name, destinationStatistics) ||
		strings.HasPrefix(d.Name, brokerStatistics) || strings.HasPrefix(d.Name, subscriptionStatistics))
}

// checkStatisticsRequest makes sure that the replies have somewhere to go, where the client could send them itself.
func (s *Session) checkStatisticsRequest(request message.Message) error {
	replyTo, _ := message.ParseDestination(request.Field(message.ReplyTo))
	if replyTo.IsZero() || s.broker.rules.Load().answersStatistics(replyTo) {
		return refuse(ErrInvalid, "a request for statistics needs a reply-to")
	}
	if err := checkDestination(replyTo); err != nil {
		return err
	}
	return s.authorize(auth.Write, replyTo)
}

// answerStatistics replies with each set of figures twice over: as a JSON body, and as typed properties.
func (b *Broker) answerStatistics(asked message.Destination, request message.Message) {
	replyTo, _ := message.ParseDestination(strings.Clone(request.Field(message.ReplyTo)))
	correlation := strings.Clone(request.Field(message.CorrelationID))
	_, terminate := request.Property(endWithEmpty)
	b.announce(func(ch *change) {
		replies := b.statistics(asked)
		if terminate || strings.Contains(asked.Name, endWithEmpty) {
			replies = append(replies, nil)
		}
		if b.memory.isFull() {
			b.retired.addUnheard(int64(len(replies)))
			return
		}
		for _, figures := range replies {
			ch.forward(ch.routeTo(replyTo), b.compose(figures, func(builder *message.Builder) {
				builder.SetField(message.CorrelationID, correlation)
				for name, figure := range figures {
					if n, isNumber := figure.(int64); isNumber {
						builder.AddProperty(name, message.IntValue(message.Long, n))
					} else {
						builder.AddProperty(name, message.StringValue(figure.(string)))
					}
				}
			}), nil)
		}
	})
}

func (b *Broker) statistics(asked message.Destination) (replies []object) {
	switch {
	case strings.HasPrefix(asked.Name, brokerStatistics):
		stats := b.Stats()
		figures := b.figuresOf(stats.Backlog, stats.Totals, stats.Consumers)
		addUsage(figures, "memory", stats.Memory)
		addUsage(figures, "store", stats.Store)
		addUsage(figures, "temp", stats.Temp)
		return []object{figures}
	case strings.HasPrefix(asked.Name, subscriptionStatistics):
		return b.consumerStatistics()
	}
	pattern := strings.TrimPrefix(strings.ReplaceAll(asked.Name, "."+endWithEmpty, ""), destinationStatistics)
	b.newSurvey(false).each(func(_ int, stats *DestinationDetail) {
		if d, ok := stats.Address.Destination(); ok && d.Kind == asked.Kind && policy.Match(strings.TrimPrefix(pattern, "."), d.Name) {
			figures := b.figuresOf(stats.Backlog, stats.Totals, stats.Consumers)
			figures["destinationName"] = d.String()
			addUsage(figures, "memory", stats.Memory)
			replies = append(replies, figures)
		}
	})
	return replies
}

func (b *Broker) figuresOf(backlog Backlog, totals Totals, consumers int) object {
	return object{
		"brokerName": b.name, "brokerId": b.name, "size": backlog.Depth, "inflightCount": backlog.InFlight,
		"enqueueCount": totals.Enqueued, "dequeueCount": totals.Acknowledged, "expiredCount": totals.Expired,
		"dispatchCount":      totals.Acknowledged + totals.Redelivered + backlog.InFlight,
		"averageMessageSize": backlog.Bytes / max(backlog.Depth, 1), "consumerCount": int64(consumers),
	}
}

func addUsage(figures object, name string, use Gauge) {
	figures[name+"Usage"], figures[name+"Limit"] = use.Used, use.Limit
	figures[name+"PercentUsage"] = use.Used * 100 / max(use.Limit, 1)
}

func (b *Broker) consumerStatistics() (replies []object) {
	b.newSurvey(true).each(func(_ int, detail *DestinationDetail) {
		if kind := detail.Kind; kind == message.Topic.String() || kind == message.TempTopic.String() {
			return // Its consumers are listed with their subscriptions.
		}
		for _, c := range detail.Attached {
			replies = append(replies, object{
				"brokerName": b.name, "brokerId": b.name, "destinationName": detail.Name, "clientId": c.ClientID, "selector": c.Selector,
				"dequeueCounter": c.Settled, "dispatchedCounter": c.Settled + c.Unsettled, "dispatchedQueueSize": c.Unsettled,
				"prefetchSize": int64(c.Prefetch),
			})
		}
	})
	return replies
}
