package core

import (
	"strconv"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/message"
)

// CreateTemporary makes a destination that only this session may consume from,
// and that goes with it. It is an intake method.
func (s *Session) CreateTemporary(kind message.Kind) (message.Destination, error) {
	b := s.broker
	d := message.Destination{Kind: message.TempQueue, Name: s.uniqueName() + "-t" + strconv.FormatUint(b.sequence.Add(1), 10)}
	if kind.IsTopic() {
		d.Kind = message.TempTopic
	}
	if err := s.checkRight(auth.Admin, d); err != nil {
		return message.Destination{}, err
	}
	if limit := b.Limits().ConsumersPerSession; len(s.temporaries) >= limit {
		return message.Destination{}, refuse(ErrLimit, "the connection has %d temporary destinations, which is its limit (limits.consumersPerConnection)", limit)
	}
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	if err := b.checkRoom(); err != nil {
		return message.Destination{}, err
	}
	if d.Kind.IsTopic() {
		b.registerTopicLocked(d, s)
	} else {
		b.registerLocked(&queue{destination: d, owner: s}, nil)
	}
	if s.temporaries == nil {
		s.temporaries = map[message.Destination]struct{}{}
	}
	s.temporaries[d] = struct{}{}
	return d, nil
}

// DeleteTemporary deletes one of the session's temporary destinations. It is an intake method.
func (s *Session) DeleteTemporary(d message.Destination) {
	if _, own := s.temporaries[d]; !own {
		return
	}
	s.commit()
	delete(s.temporaries, d)
	b, r := s.broker, &s.broker.registry
	r.mu.Lock()
	var queues []*queue
	if q := r.queues[d]; q != nil {
		queues = append(queues, q)
	} else if t := r.topics[d]; t != nil {
		queues = r.temporarySubscribers.covering(d.Name)
		b.deleteTopicLocked(t)
	}
	r.mu.Unlock()
	for _, q := range queues {
		b.deleteQueue(q, droppedDeleted)
	}
}

func errGone(d message.Destination) error {
	return refuse(ErrNotFound, "the temporary destination %s does not exist; it goes when its owner disconnects", d)
}
