package settle

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/duplicate"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// Scheduler delivers delayed and retried messages. They wait in two hidden queues
// of the store and nowhere else, so any number of them cost one timer.
type Scheduler struct {
	settler *Settler
	// lasting survives a restart, and transient does not.
	lasting, transient storage.QueueID
	// producer and sequence give each delivery of a job an id of its own.
	producer uint64
	sequence atomic.Uint64
	// recovered, until it has been counted, is the store as it was at the start.
	recovered storage.Snapshot
	// AwaitsDisk says that the last chunk did not all fit on the disk.
	AwaitsDisk atomic.Bool

	// moving is held while delayed messages are delivered or cancelled, so that none is both.
	moving sync.Mutex

	mu      sync.Mutex
	waiting map[DelayedKey]DelayedCount
}

// DelayedKey is where delayed messages are going: a destination, or a durable subscription.
type DelayedKey struct {
	Destination  message.Destination
	Subscription queue.SubscriptionKey
}

// DelayedCount's Transient counts those of the others that are not persistent.
type DelayedCount struct{ Scheduled, Retrying, Transient int64 }

func DelayedKeyOf(note *message.Note) DelayedKey {
	if note.Retry && note.Destination.Kind.IsTopic() {
		return DelayedKey{Subscription: queue.SubscriptionKey{ClientID: note.ClientID, Name: note.Subscription, Durable: true}}
	}
	if note.Destination.Kind != message.Exchange {
		return DelayedKey{Destination: note.Destination}
	}
	switch to := note.Destination.Routing(); to.Exchange {
	case "":
		return DelayedKey{Destination: route.NamedByKey(to.Key)}
	case message.TopicExchange:
		return DelayedKey{Destination: message.Destination{Kind: message.Topic, Name: to.Key}}
	default:
		return DelayedKey{Destination: message.Routing{Exchange: to.Exchange}.Destination()}
	}
}

// Recover finds or makes the hidden queues, and returns how many messages wait.
func (s *Scheduler) Recover(states []*storage.QueueState) (waiting int64, err error) {
	store, batch := s.settler.Store, new(storage.Batch)
	for _, state := range states {
		if state.Kind == storage.KindDelayed {
			s.lasting, waiting = state.ID, state.Total().Count
			s.settler.NextDue.Set(state.NextDue)
		} else if state.Total().Count == 0 && s.transient == 0 {
			s.transient = state.ID
		} else {
			batch.Drops = append(batch.Drops, state.ID)
		}
	}
	for kind, id := range [...]*storage.QueueID{storage.KindDelayed: &s.lasting, storage.KindDelayedTransient: &s.transient} {
		if id != nil && *id == 0 {
			*id = storage.QueueID(s.settler.Sequence.Add(1))
			batch.Queues = append(batch.Queues, storage.Queue{ID: *id, Kind: storage.QueueKind(kind), Name: "delayed"})
		}
	}
	if !batch.IsEmpty() {
		store.Apply(batch)
	}
	if waiting == 0 {
		return 0, nil
	}
	// A snapshot may need room on the disk. Without one they are counted now, before any can move.
	if s.recovered, err = store.Snapshot(); err != nil {
		s.recovered, err = nil, s.countStored(store)
	}
	return waiting, err
}

// Counts returns how many messages wait for each place.
func (s *Scheduler) Counts() map[DelayedKey]DelayedCount {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.waiting)
}

// count counts a delayed message in or out.
func (s *Scheduler) count(note *message.Note, persistent bool, n int64) {
	key := DelayedKeyOf(note)
	s.mu.Lock()
	defer s.mu.Unlock()
	count := s.waiting[key]
	if note.Retry {
		count.Retrying += n
	} else {
		count.Scheduled += n
	}
	if !persistent {
		count.Transient += n
	}
	if s.waiting[key] = count; count == (DelayedCount{}) {
		delete(s.waiting, key)
	}
}

func (s *Scheduler) countStored(store storage.Reader) error {
	all := storage.Range{Queue: s.lasting, Priority: storage.AnyPriority, Through: storage.MaxSeq}
	return queue.ReadAll(store, all, func(records []storage.Record) bool {
		for i := range records {
			s.count(dispatch.NoteOf(records[i].Note).Clone(), true, +1)
		}
		return !s.settler.Life.Stopping.Load()
	})
}

// Send is a client's message on its way in.
type Send struct {
	Route   *route.Route
	Message message.Message
	// Timetable is nil unless it is delayed.
	Timetable *Timetable
	// Publisher is its sender's client id.
	Publisher string
	// Once, unless zero, names it for the duplicate check.
	Once duplicate.Send
	// Refusable says that its sender can still be told of a queue that is at its maximum.
	Refusable bool
}

// Post sends a client's message now or, if it has a timetable, keeps it until that says.
// The caller has reserved its Need, and asked Change.DropsDuplicate. It returns a queue that has refused the message, if any has.
func (s *Settler) Post(ch *commit.Change, send *Send) (refuser *queue.Queue) {
	var undo func()
	from := ch.Arrivals()
	if send.Timetable != nil {
		undo = s.Scheduler.schedule(ch, send.Route, send.Message, send.Timetable)
	} else {
		ch.Refusable = send.Refusable
		send.Route.Send(ch, send.Message, nil, send.Publisher)
		if ch.Refusable = false; len(ch.Refusers) > 0 { // It is not remembered, since its sender is to try again.
			if refuser = ch.Refusers[0]; !send.Once.IsZero() { // Each try would leave the other queues a copy.
				ch.Withdraw(from)
			}
			s.deadLetterRefused(ch, send)
			return refuser
		}
	}
	if !send.Once.IsZero() && (ch.Arrivals() > from || !send.Once.Whole) { // A later try may find a queue.
		ch.Remember(send.Once, from, undo)
	}
	return nil
}

// schedule keeps a message for each of a route's destinations. It returns what takes it out of the counts again.
func (s *Scheduler) schedule(ch *commit.Change, r *route.Route, m message.Message, t *Timetable) (uncount func()) {
	origin, lasts := r.Origin(), func(d message.Destination) bool { return m.Persistent() && !d.Kind.IsTemporary() }
	for _, d := range r.To {
		note := &message.Note{Destination: d, Origin: origin}
		if t.isJob {
			note.JobID = m.BrokerID()
		}
		s.place(ch, m, note, t.first(timer.Now()), lasts(d))
	}
	return func() {
		for _, d := range r.To {
			s.count(&message.Note{Destination: d}, lasts(d), -1)
		}
	}
}

// Need is what the store writes for a Post. It keeps a delayed message even if that is not persistent.
func Need(ch *commit.Change, r *route.Route, m message.Message, t *Timetable) storage.Need {
	if t != nil {
		return storage.Need{Bytes: int64(len(m) * len(r.To)), Queues: 1}
	}
	return r.Need(&ch.Envelope, m, nil)
}

// place keeps a message, whose note says where it is going, until due.
func (s *Scheduler) place(ch *commit.Change, m message.Message, note *message.Note, due int64, persistent bool) {
	id := s.transient
	if persistent {
		id = s.lasting
	}
	ch.PlaceHidden(id, m, note, max(due, 1), persistent)
	s.count(note, persistent, +1)
}

func (s *Scheduler) withdraw(ch *commit.Change, r *storage.Record, note *message.Note) {
	ch.RemoveHidden(r)
	s.count(note, r.Queue == s.lasting, -1)
}

func (s *Scheduler) run() {
	life, next := s.settler.Life, &s.settler.NextDue
	if s.recovered != nil { // The start does not wait for this.
		life.Go(func() {
			if err := errors.Join(s.countStored(s.recovered), s.recovered.Close()); err != nil {
				s.settler.Log.Warn().Err(err).Msg("cannot count the delayed messages")
			}
		})
	}
	for failing := false; !life.Stopping.Load(); {
		now := timer.Now()
		wakeAt, due := next.Take(now)
		changed := next.Changed
		if due {
			rest, err := s.deliverDue(wakeAt, now)
			if err != nil && !failing {
				s.settler.Log.Error().Err(err).Msg("cannot deliver delayed messages; will keep trying")
			}
			if failing = err != nil; rest || failing {
				next.Set(wakeAt)
				wakeAt, changed = now+timer.RetryMillis, nil
			}
		}
		if !timer.SleepUntil(wakeAt, changed, life.Stopped) {
			return
		}
	}
}

// deliverDue delivers a chunk from each hidden queue. It asks for a rest instead
// if the broker has no memory for them, or the disk no room for them all.
func (s *Scheduler) deliverDue(from, now int64) (rest bool, err error) {
	if s.settler.Memory.IsFull() {
		s.AwaitsDisk.Store(false)
		return true, nil
	}
	s.moving.Lock()
	defer s.moving.Unlock()
	defer func() { s.AwaitsDisk.Store(rest) }()
	var records []storage.Record
	for _, id := range [...]storage.QueueID{s.lasting, s.transient} {
		chunk, next, err := s.readDue(storage.DueRange{Queue: id, AfterDue: from - 1, AfterSeq: storage.MaxSeq, Until: now})
		if err != nil {
			return false, err
		}
		if len(chunk) > 0 { // There may be more at that time.
			next = chunk[len(chunk)-1].Due
		}
		s.settler.NextDue.Set(next)
		records = append(records, chunk...)
	}
	if len(records) == 0 {
		return false, nil
	}
	slices.SortFunc(records, byDue)
	ch, routes := s.settler.NewChange(), route.Cache{Registry: s.settler.Registry}
	for i := range records {
		if r := &records[i]; ch.IsLarge() {
			s.settler.NextDue.Set(r.Due)
			break
		} else if !rest || r.Queue != s.lasting { // The stored ones keep their order.
			rest = !s.deliver(ch, &routes, r, now, !rest) || rest
		}
	}
	return rest, s.settler.CommitAndWait(context.Background(), ch)
}

func (s *Scheduler) readDue(r storage.DueRange) (records []storage.Record, next int64, err error) {
	r.MaxCount, r.MaxBytes = queue.ChunkEntries, queue.ChunkBytes
	if records, next, err = s.settler.Store.Due(r); err == nil {
		err = queue.CheckRecords(records)
	}
	return records, next, err
}

func byDue(a, b storage.Record) int {
	return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Seq, b.Seq))
}

// deliver adds the delivery of a message that is due. It reports false if that needs the disk, and may not or cannot have room there.
func (s *Scheduler) deliver(ch *commit.Change, routes *route.Cache, r *storage.Record, now int64, mayStore bool) bool {
	m, note := message.Message(r.Data), dispatch.NoteOf(r.Note).Clone()
	reserve := func(need storage.Need) bool {
		return need.Queues+need.Subscriptions == 0 || mayStore && s.settler.ReserveCopy(ch, need)
	}
	copied := storage.Need{Bytes: int64(len(m)), Queues: 1}
	if note.Retry {
		if r.Queue == s.lasting && !reserve(copied) {
			return false
		}
		s.withdraw(ch, r, note)
		s.redeliver(ch, m, note)
		return true
	}
	// The timetable was accepted once. If it no longer is, the message is delivered once.
	job, _ := TimetableOf(m)
	again, due := note.Clone(), int64(0)
	if job != nil && job.isJob {
		due, again.Runs = job.next(note.Runs+1, now)
	}
	to := routes.To(note.Destination)
	if due != 0 && !reserve(copied) || !reserve(to.Need(&ch.Envelope, m, note)) {
		return false
	}
	if s.withdraw(ch, r, note); due != 0 {
		s.place(ch, m, again, due, r.Queue == s.lasting)
	}
	if job != nil && job.isJob {
		m = s.renew(m, now, job.repeat > 0 || job.cron != nil)
	}
	note.Destination, note.Runs = message.Destination{}, 0
	to.Send(ch, m, note, "")
	return true
}

// renew returns the message for one delivery of a job, with its lifetime counted from now.
func (s *Scheduler) renew(m message.Message, now int64, repeats bool) message.Message {
	lifetime := m.Expires() - m.Timestamp()
	mortal := m.Expires() > 0 && lifetime > 0
	if mortal || repeats {
		m = slices.Clone(m)
	}
	if mortal {
		m.SetTimes(now, now+lifetime)
	}
	if repeats {
		m.SetRepeat(s.producer, s.sequence.Add(1))
	}
	return m
}

// redeliver returns a message that was to be retried to the tail of the queue that it left.
func (s *Scheduler) redeliver(ch *commit.Change, m message.Message, note *message.Note) {
	var q *queue.Queue
	var topic string
	if key := DelayedKeyOf(note); key.Destination.IsZero() {
		q, topic = s.settler.Subscriptions.Named(key.Subscription), note.Destination.Name
	} else if note.Fleeting {
		q, _ = s.settler.Find(key.Destination)
		note.Destination = message.Destination{}
	} else {
		q, note.Destination = s.settler.Queue(key.Destination), message.Destination{}
	}
	if q == nil || q.Subscription != nil && !q.Subscription.Hears(topic) { // It has been deleted, or made anew.
		s.settler.Retired.AddDropped(dispatch.DroppedDeleted, 1)
		return
	}
	ch.Charge(commit.CostOf(m))
	ch.Begin(&message.Envelope{Message: m, Note: note}, topic)
	note.Retry, note.Fleeting, note.Due = false, false, 0
	ch.Place(q, note.Encode())
}
