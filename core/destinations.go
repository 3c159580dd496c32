package core

import (
	"context"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
)

// Destinations is the part of a session that creates and deletes destinations, and keeps its temporary ones.
type Destinations struct {
	session     *Session
	temporaries map[message.Destination]struct{}
	watching    bool
}

// CreateTemporary makes a destination that only this session may consume from,
// and that goes with it.
func (ds *Destinations) CreateTemporary(kind message.Kind) (message.Destination, error) {
	d := message.Destination{Kind: message.TempQueue, Name: ds.session.uniqueName() + "-t" + strconv.FormatUint(ds.session.broker.shared.Sequence.Add(1), 10)}
	if kind.IsTopic() {
		d.Kind = message.TempTopic
	}
	if err := ds.makeTemporary(d); err != nil {
		return message.Destination{}, err
	}
	return d, nil
}

// Create makes a destination that the client has named, unless it exists. A temporary one
// is then as from CreateTemporary, and must not be another's.
func (ds *Destinations) Create(d message.Destination) error {
	s := ds.session
	d.Name = strings.Clone(d.Name)
	switch err := checkDestination(d); {
	case err != nil || ds.ownsTemporary(d):
		return err
	case !d.Kind.IsTemporary():
		if !s.broker.Exists(d) {
			if err = s.rights.authorizeMaking(d); err == nil {
				s.broker.registry.FindOrMake(d)
				s.changes.noteUnsynced()
			}
		}
		return err
	case strings.HasPrefix(d.Name, uniquePrefix):
		return refuse(ErrInvalid, "only the broker gives a temporary destination a name that starts with %s", uniquePrefix)
	}
	return ds.makeTemporary(d)
}

func (ds *Destinations) ownsTemporary(d message.Destination) bool {
	_, own := ds.temporaries[d]
	return own
}

func (ds *Destinations) makeTemporary(d message.Destination) error {
	s := ds.session
	if err := s.rights.check(auth.Admin, d); err != nil {
		return err
	}
	if limit := s.broker.Limits().ConsumersPerSession; len(ds.temporaries) >= limit {
		return refuse(ErrLimit, "the connection has %d temporary destinations, which is its limit (limits.consumersPerConnection)", limit)
	}
	if err := s.broker.registry.MakeTemporary(d, s.id); err != nil {
		return err
	}
	if ds.temporaries == nil {
		ds.temporaries = map[message.Destination]struct{}{}
	}
	ds.temporaries[d] = struct{}{}
	return nil
}

// Delete deletes one of the session's temporary destinations or, with the admin right, a lasting
// one that has no consumer. One that does not exist is no error.
func (ds *Destinations) Delete(d message.Destination) error {
	s := ds.session
	switch {
	case ds.ownsTemporary(d):
		ds.DeleteTemporary(d)
		return nil
	case !s.broker.Exists(d):
		return nil
	case d.Kind.IsTemporary():
		return refuse(ErrDenied, "only its owner may delete the temporary destination %s", d)
	}
	if err := s.rights.check(auth.Admin, d); err != nil {
		return err
	}
	if q, _ := s.broker.registry.Look(d); q != nil {
		if err := route.CheckOwner(q, s.id); err != nil {
			return err
		}
	}
	s.changes.commit()
	ctx, cancel := context.WithTimeout(context.Background(), queue.ReadPatience)
	defer cancel()
	_, err := s.broker.Admin().Delete(ctx, addressOf(d), false)
	return err
}

// TemporaryWatcher hears of temporary destinations. See Destinations.WatchTemporaries.
type TemporaryWatcher = route.TemporaryWatcher

// WatchTemporaries tells w of each temporary destination that exists, and from then on of each that comes or goes,
// before any client can use it. Unlike an advisory, that needs no right and is never dropped. It ends with
// the session, or with a call that gives nil.
func (ds *Destinations) WatchTemporaries(w TemporaryWatcher) {
	if w != nil || ds.watching {
		ds.watching = w != nil
		ds.session.broker.registry.WatchTemporaries(ds.session.id, w)
	}
}

// DeleteTemporary deletes one of the session's temporary destinations.
func (ds *Destinations) DeleteTemporary(d message.Destination) {
	s := ds.session
	if !ds.ownsTemporary(d) {
		return
	}
	s.changes.commit()
	delete(ds.temporaries, d)
	if q, t := s.broker.registry.Find(d); q != nil {
		s.broker.deleteOwned(q)
	} else if t != nil {
		s.broker.registry.DeleteTopic(t)
	}
}

func (ds *Destinations) close() {
	ds.WatchTemporaries(nil)
	for d := range ds.temporaries {
		ds.DeleteTemporary(d)
	}
}
