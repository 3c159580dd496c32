package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/admin/internal/jolokia"
)

// The operations of ActiveMQ's MBeans. Each is a change that the API also makes, and is logged as that is.

var brokerOperations = map[string]jolokia.Operation[brokerMBean]{
	"void addQueue(java.lang.String)":    addDestination(message.Queue),
	"void addTopic(java.lang.String)":    addDestination(message.Topic),
	"void removeQueue(java.lang.String)": removeDestination(message.Queue),
	"void removeTopic(java.lang.String)": removeDestination(message.Topic),
	"void destroyDurableSubscriber(java.lang.String,java.lang.String)": func(b brokerMBean, texts []string, _ int64) (any, error) {
		return nil, b.remove(core.DurableAddress(texts[0], texts[1]), false)
	},
}

var queueOperations = map[string]jolokia.Operation[destinationMBean]{
	"void pause()":     setPaused("pause", true),
	"void resume()":    setPaused("resume", false),
	"void purge()":     func(d destinationMBean, _ []string, _ int64) (any, error) { return void(d.purge(d.Address, choice{})) },
	"void purge(long)": purgeFirst,

	"boolean removeMessage(java.lang.String)":                           byID(removeChosen),
	"int removeMatchingMessages(java.lang.String)":                      bySelector(removeChosen),
	"int removeMatchingMessages(java.lang.String,int)":                  bySelector(removeChosen),
	"boolean moveMessageTo(java.lang.String,java.lang.String)":          byID(moveChosen),
	"int moveMatchingMessagesTo(java.lang.String,java.lang.String)":     bySelector(moveChosen),
	"int moveMatchingMessagesTo(java.lang.String,java.lang.String,int)": bySelector(moveChosen),
	"boolean retryMessage(java.lang.String)":                            byID(retryChosen),
	"int retryMessages()":                                               func(d destinationMBean, _ []string, _ int64) (any, error) { return retryChosen(d, choice{}, nil) },
}

var durableOperations = map[string]jolokia.Operation[subscriberMBean]{
	"void destroy()": func(s subscriberMBean, _ []string, _ int64) (any, error) { return nil, s.remove(s.Address, false) },
	"void removeMessage(java.lang.String)": func(s subscriberMBean, texts []string, _ int64) (any, error) {
		return void(s.purge(s.Address, oneMessage(texts[0])))
	},
}

func void(_ int64, err error) (any, error) { return nil, err }

func addDestination(kind message.Kind) jolokia.Operation[brokerMBean] {
	return func(b brokerMBean, texts []string, _ int64) (any, error) {
		d := message.Destination{Kind: kind, Name: texts[0]}
		session, err := b.broker.Connect(b.asOperator(), sendOnlyClient{})
		if err == nil {
			err = errors.Join(session.Destinations.Create(d), session.Close())
		}
		b.audit("create", err, "destination", d.String())
		return nil, err
	}
}

// removeDestination ends consumers, and takes a destination that is not there for removed, as ActiveMQ does.
func removeDestination(kind message.Kind) jolokia.Operation[brokerMBean] {
	return func(b brokerMBean, texts []string, _ int64) (any, error) {
		if err := b.remove(core.Address(message.Destination{Kind: kind, Name: texts[0]}.String()), true); !errors.Is(err, core.ErrNotFound) {
			return nil, err
		}
		return nil, nil
	}
}

func (m mbeans) remove(address core.Address, force bool) error {
	held, err := m.broker.Admin().Delete(m.r.Context(), address, force)
	m.audit("delete", err, "destination", string(address), "messages", held)
	return err
}

func setPaused(action string, paused bool) jolokia.Operation[destinationMBean] {
	return func(d destinationMBean, _ []string, _ int64) (any, error) {
		err := d.broker.Admin().SetPaused(d.r.Context(), d.Address, paused)
		d.audit(action, err, "destination", string(d.Address))
		return nil, err
	}
}

// choice selects waiting messages. The zero choice is all of them.
type choice struct {
	selector string
	limit    int64
}

func oneMessage(id string) choice {
	return choice{"JMSMessageID = '" + strings.ReplaceAll(id, "'", "''") + "'", 1}
}

// chosenChange changes some of a queue's messages, and counts them. rest are the texts after the one that chose.
type chosenChange func(d destinationMBean, chosen choice, rest []string) (int64, error)

func byID(change chosenChange) jolokia.Operation[destinationMBean] {
	return func(d destinationMBean, texts []string, _ int64) (any, error) {
		n, err := change(d, oneMessage(texts[0]), texts[1:])
		return n > 0, err
	}
}

// bySelector takes a maximum below 1 for none, as ActiveMQ does.
func bySelector(change chosenChange) jolokia.Operation[destinationMBean] {
	return func(d destinationMBean, texts []string, most int64) (any, error) {
		return change(d, choice{texts[0], max(most, 0)}, texts[1:])
	}
}

func purgeFirst(d destinationMBean, _ []string, count int64) (any, error) {
	if count <= 0 {
		return nil, nil
	}
	return void(d.purge(d.Address, choice{limit: count}))
}

func removeChosen(d destinationMBean, chosen choice, _ []string) (int64, error) {
	return d.purge(d.Address, chosen)
}

func retryChosen(d destinationMBean, chosen choice, _ []string) (int64, error) {
	return d.changeChosen("replay", d.Address, d.broker.Admin().Replay, chosen)
}

func moveChosen(d destinationMBean, chosen choice, rest []string) (int64, error) {
	to, err := d.moveTarget(rest[0])
	if err != nil {
		return 0, &jolokia.Error{Exception: jolokia.IllegalArgument, Message: err.Error()}
	}
	return d.changeChosen("move", d.Address, func(ctx context.Context, from core.Address, s core.Selection) (core.Progress, error) {
		return d.broker.Admin().Move(ctx, from, to, s)
	}, chosen, "to", string(to))
}

func (m mbeans) purge(from core.Address, chosen choice) (int64, error) {
	return m.changeChosen("purge", from, m.broker.Admin().Purge, chosen)
}

func (m mbeans) changeChosen(action string, from core.Address, run operation, chosen choice, logged ...any) (int64, error) {
	wanted, err := parseSelector(chosen.selector)
	if err != nil {
		return 0, &jolokia.Error{Exception: jolokia.IllegalArgument, Message: err.Error()}
	}
	progress, err := run(m.r.Context(), from, core.Selection{Selector: wanted, Limit: chosen.limit})
	m.audit(action, err, append(logged, "destination", string(from), "messages", progress.Affected, "selector", clip(chosen.selector))...)
	if err != nil {
		err = fmt.Errorf("the %s stopped after %d messages: %w", action, progress.Affected, err)
	}
	return progress.Affected, err
}
