package route

import (
	"maps"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// destinations finds queues and topics by name. The registry's lock guards it, and whatever may wake a queue needs the write lock.
type destinations struct {
	// The lasting ones. A queue is either in queues or dormant.
	queues  collect.Trie[queue.Queue]
	dormant dormant
	topics  collect.Trie[Topic]
	// patternQueues are those whose own names are patterns.
	patternQueues collect.Set[*queue.Queue]

	temporaryQueues map[string]*queue.Queue
	temporaryTopics map[string]*Topic
}

func newDestinations(s *queue.Shared) destinations {
	return destinations{dormant: newDormant(s), temporaryQueues: map[string]*queue.Queue{}, temporaryTopics: map[string]*Topic{}}
}

func (ds *destinations) addQueue(q *queue.Queue) {
	if name := q.Destination.Name; q.Destination.Kind.IsTemporary() {
		ds.temporaryQueues[name] = q
	} else if ds.queues.Add(name, q); policy.IsPattern(name) {
		ds.patternQueues.Add(q)
	}
}

func (ds *destinations) removeQueue(q *queue.Queue) {
	if q.Destination.Kind.IsTemporary() {
		delete(ds.temporaryQueues, q.Destination.Name)
	} else {
		ds.queues.Remove(q.Destination.Name, q)
		ds.patternQueues.Remove(q)
	}
}

func (ds *destinations) addTopic(t *Topic) {
	if t.owner != 0 {
		ds.temporaryTopics[t.Destination.Name] = t
	} else {
		ds.topics.Add(t.Destination.Name, t)
	}
}

func (ds *destinations) removeTopic(t *Topic) {
	if t.owner != 0 {
		delete(ds.temporaryTopics, t.Destination.Name)
	} else {
		ds.topics.Remove(t.Destination.Name, t)
	}
}

// findAwake returns the queue or else the topic of that name, unless it is missing or dormant.
func (ds *destinations) findAwake(d message.Destination) (*queue.Queue, *Topic) {
	switch d.Kind {
	case message.Queue:
		return ds.queues.Find(d.Name), nil
	case message.Topic:
		return nil, ds.topics.Find(d.Name)
	case message.TempQueue:
		return ds.temporaryQueues[d.Name], nil
	case message.TempTopic:
		return nil, ds.temporaryTopics[d.Name]
	default:
		return nil, nil
	}
}

// find wakes a dormant queue.
func (ds *destinations) find(d message.Destination) (*queue.Queue, *Topic) {
	q, t := ds.findAwake(d)
	if q == nil && d.Kind == message.Queue {
		q = ds.wake(d.Name)
	}
	return q, t
}

// look returns a copy of a dormant queue.
func (ds *destinations) look(d message.Destination) (*queue.Queue, *Topic) {
	q, t := ds.findAwake(d)
	if q == nil && d.Kind == message.Queue {
		q, _ = ds.dormant.copyOf(d.Name)
	}
	return q, t
}

func (ds *destinations) has(d message.Destination) bool {
	q, t := ds.findAwake(d)
	return q != nil || t != nil || d.Kind == message.Queue && ds.dormant.has(d.Name)
}

// queuesMatching wakes and returns the queues that pattern matches.
func (ds *destinations) queuesMatching(pattern string) []*queue.Queue {
	segments := strings.Split(pattern, ".")
	fixed := slices.IndexFunc(segments, policy.IsPattern)
	if fixed < 0 {
		ds.wake(pattern)
		return ds.queues.Matching(pattern)
	}
	prefix := strings.Join(append(segments[:fixed], ""), ".")
	if parent := strings.TrimSuffix(prefix, "."); policy.Match(pattern, parent) {
		ds.wake(parent)
	}
	ds.wakeIf(prefix, func(name string) bool { return policy.Match(pattern, name) })
	return ds.queues.Matching(pattern)
}

// consumerQueues returns the queues that exist for one virtual topic. A consumer's queue whose name is a
// pattern is left out if it also has a queue for this very topic, since the pattern's consumers read that too.
func (ds *destinations) consumerQueues(r *rules.Rules, virtual policy.VirtualTopic, topic string) []*queue.Queue {
	tail := topic + virtual.Suffix
	queues := slices.DeleteFunc(ds.queuesMatching(virtual.Prefix+tail), func(q *queue.Queue) bool {
		return !strings.HasSuffix(q.Destination.Name, tail) // A wildcard in a topic's own name is literal.
	})
	for _, q := range ds.patternQueues.Members {
		_, topics, ok := rules.SplitConsumerQueue(virtual, q.Destination.Name)
		prefix := strings.TrimSuffix(q.Destination.Name, topics)
		if ok && policy.Match(topics, tail) && ds.queues.Find(prefix+tail) == nil && r.IsWildcardConsumerQueue(q.Destination) {
			queues = append(queues, q)
		}
	}
	return Distinct(queues)
}

// topicsHeardBy returns, once each, the topics that exist and that a subscription hears.
func (ds *destinations) topicsHeardBy(sub *queue.Subscription) (topics []*Topic) {
	for _, d := range sub.Topics {
		if !d.Kind.IsTemporary() {
			topics = append(topics, ds.topics.Matching(d.Name)...)
		} else if t := ds.temporaryTopics[d.Name]; t != nil {
			topics = append(topics, t)
		}
	}
	if len(sub.Topics) == 1 {
		return topics
	}
	seen := map[*Topic]int{}
	return slices.DeleteFunc(topics, func(t *Topic) bool { seen[t]++; return seen[t] > 1 })
}

// wake returns nil unless a queue of that name was dormant.
func (ds *destinations) wake(name string) *queue.Queue {
	q := ds.dormant.take(name)
	if q != nil {
		ds.queues.Add(q.Destination.Name, q)
	}
	return q
}

// wakeIf wakes the queues whose names start with prefix and pass a test.
func (ds *destinations) wakeIf(prefix string, test func(name string) bool) {
	for name := range ds.dormant.within(prefix) {
		if test(name) {
			ds.wake(name)
		}
	}
}

// pack makes those of some queues dormant that are idle.
func (ds *destinations) pack(queues []*queue.Queue) {
	for _, q := range queues {
		if name := q.Destination.Name; !policy.IsPattern(name) && ds.dormant.add(q) {
			ds.queues.Remove(name, q)
		}
	}
	ds.dormant.compact()
}

func (ds *destinations) countDormant() int { return ds.dormant.count() }

// appendAwake appends the lasting queues that are not dormant.
func (ds *destinations) appendAwake(into []*queue.Queue) []*queue.Queue {
	return ds.queues.AppendAll(into)
}

func (ds *destinations) addTo(all *Contents, withDormant bool) {
	all.Queues = slices.AppendSeq(ds.appendAwake(all.Queues), maps.Values(ds.temporaryQueues))
	all.Topics = slices.AppendSeq(ds.topics.AppendAll(nil), maps.Values(ds.temporaryTopics))
	ds.dormant.addTo(all, withDormant)
}

func (ds *destinations) eachTemporary(visit func(message.Destination)) {
	for _, q := range ds.temporaryQueues {
		visit(q.Destination)
	}
	for _, t := range ds.temporaryTopics {
		visit(t.Destination)
	}
}
