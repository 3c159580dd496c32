package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/duplicate"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/internal/refusal"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

const (
	// committedAttrs start the Attrs of a Stage whose transaction has committed. The rest sorts in the order of the commits.
	committedAttrs = "state=committed&order="
	// memoryPatience is how long work that is under way waits for memory before it goes on, or stops.
	memoryPatience = 10 * time.Second
)

var errNoRoom = errors.New("the disk has no room")

// Stage is a hidden queue of the store, which has the sends of a transaction that would take too much memory.
// They cannot wait in their own queues, because they are numbered at the commit.
//
// The commit is one batch, with the transaction's settlements and the stage's new record. The sends then move
// out in small changes. A restart finishes that for a stage that has been committed, keeps one of a prepared XA branch, and drops any other.
type Stage struct {
	settler *Settler
	record  storage.Queue
}

func (s *Settler) NewStage() *Stage {
	stage := s.NewBranchStage()
	s.Store.Apply(&storage.Batch{Queues: []storage.Queue{stage.record}})
	return stage
}

// Add keeps a send. The caller has reserved room for one copy of it.
func (s *Stage) Add(ch *commit.Change, send *Send) {
	names := make([]string, len(send.Route.To))
	for i, d := range send.Route.To {
		names[i] = d.String()
	}
	note := &message.Note{Route: strings.Join(names, ","), Publisher: send.Publisher, Sender: send.Once.Encode()}
	ch.PlaceHidden(s.record.ID, send.Message, note, 0, false)
}

// CanStage reports whether a route's destinations fit in a note.
func CanStage(r *route.Route) bool {
	const mostBytes, schemeBytes = 48 << 10, len("temp-queue://,")
	size := 0
	for _, d := range r.To {
		size += schemeBytes + len(d.Name)
	}
	return size <= mostBytes
}

// Commit makes ch the batch that commits the transaction. Finish must follow it.
func (s *Stage) Commit(ch *commit.Change) {
	s.save(ch, fmt.Sprintf("%s%016x", committedAttrs, s.settler.Sequence.Add(1)))
}

func (s *Stage) save(ch *commit.Change, attrs string) {
	s.record.Attrs = attrs
	ch.Batch.Queues, ch.Batch.Sync = append(ch.Batch.Queues, s.record), true
}

// Drop has a change delete the stage, with whatever it holds.
func (s *Stage) Drop(ch *commit.Change) { ch.Batch.Drops = append(ch.Batch.Drops, s.record.ID) }

func (s *Stage) dropNow() {
	ch := s.settler.NewChange()
	s.Drop(ch)
	s.settler.Commit(ch)
}

// Finish moves the sends out, and returns once all are on disk. Room for them has been reserved.
func (s *Stage) Finish() error { return s.finish(false) }

// RecoverStages finishes or drops the stages that an earlier run left. Their room on the disk was not kept.
// If there is none now, they are finished in the background, since only consumers can make some.
func (s *Settler) RecoverStages(states []*storage.QueueState) error {
	slices.SortFunc(states, func(a, b *storage.QueueState) int { return strings.Compare(a.Attrs, b.Attrs) })
	finishAll := func() error {
		for ; len(states) > 0; states = states[1:] {
			if stage := s.StageOf(states[0]); !strings.HasPrefix(stage.record.Attrs, committedAttrs) {
				stage.dropNow()
			} else if err := stage.finish(true); err != nil {
				return err
			}
		}
		return nil
	}
	err := finishAll()
	if !errors.Is(err, errNoRoom) {
		return err
	}
	s.Life.Go(func() {
		for timer.SleepUntil(timer.Now()+timer.RetryMillis, nil, s.Life.Stopped) {
			if err := finishAll(); err == nil {
				return
			} else if !errors.Is(err, errNoRoom) && s.stageLog.Allows() {
				s.Log.Error().Err(err).Msg("cannot finish a committed transaction; will keep trying")
			}
		}
	})
	return nil
}

func (s *Stage) finish(restarted bool) error {
	settler, ctx := s.settler, context.Background()
	routes := route.Cache{Registry: settler.Registry}
	moveErr := settler.CommitAndWait(ctx, settler.NewChange()) // So that every send can be read.
	all := storage.Range{Queue: s.record.ID, Priority: storage.AnyPriority, Through: storage.MaxSeq}
	for moveErr == nil {
		err := queue.ReadAll(settler.Store, all, func(records []storage.Record) bool {
			for len(records) > 0 && moveErr == nil {
				settler.awaitTurn()
				ch := settler.NewChange()
				for ch.Ordered = true; len(records) > 0 && !ch.IsLarge(); records = records[1:] {
					if !s.moveOut(ch, &routes, &records[0], restarted) {
						moveErr = errNoRoom
						break
					}
					all.After = records[0].Seq
				}
				moveErr = cmp.Or(settler.CommitAndWait(ctx, ch), moveErr)
			}
			return moveErr == nil
		})
		switch {
		case moveErr != nil:
		case err == nil:
			s.dropNow()
			return nil
		case restarted || settler.Life.Stopping.Load():
			return fmt.Errorf("finish a committed transaction: %w", err)
		case settler.stageLog.Allows():
			settler.Log.Error().Err(err).Msg("cannot read the messages of a committed transaction; will keep trying")
		default:
			timer.SleepUntil(timer.Now()+timer.RetryMillis, nil, settler.Life.Stopped)
		}
	}
	return moveErr
}

// moveOut reports false if the disk has no room for the send.
func (s *Stage) moveOut(ch *commit.Change, routes *route.Cache, r *storage.Record, restarted bool) bool {
	if !restarted || message.Message(r.Data).Persistent() {
		send := stagedSend(routes, r)
		if restarted && !s.settler.ReserveCopy(ch, Need(ch, send.Route, send.Message, send.Timetable)) {
			return false
		}
		if !ch.DropsDuplicate(send.Once) {
			s.settler.Post(ch, &send)
		}
	}
	ch.RemoveHidden(r)
	return true
}

// stagedSend reverses Stage.Add.
func stagedSend(routes *route.Cache, r *storage.Record) Send {
	m, note := message.Message(r.Data), dispatch.NoteOf(r.Note).Clone()
	if !note.Destination.IsZero() { // It was imported from a broker that had routed it.
		return Send{Route: routes.Registry.Router.Direct(note.Destination), Message: m}
	}
	var to []message.Destination
	for name := range strings.SplitSeq(note.Route, ",") {
		d, _ := message.ParseTarget(name)
		to = append(to, d)
	}
	timetable, _ := TimetableOf(m) // It was accepted when it was sent.
	return Send{Route: routes.To(to...), Message: m, Timetable: timetable, Publisher: note.Publisher, Once: duplicate.DecodeSend(note.Sender)}
}

// awaitTurn paces work that must go on whatever happens, by the store's checkpoints and by memory that can be freed.
func (s *Settler) awaitTurn() {
	for s.Store.Status().Behind && s.pause() {
	}
	// Memory that stays full for long is that of vm cursors, and waiting would not help.
	for deadline := timer.Now() + timer.RetryMillis; s.Memory.IsFull() && timer.Now() < deadline && s.pause(); {
	}
}

// awaitMemory paces work that may stop instead.
func (s *Settler) awaitMemory() error {
	for deadline := time.Now().Add(memoryPatience); s.Memory.IsFull(); {
		if time.Now().After(deadline) || !s.pause() {
			return refusal.New(refusal.ErrNoSpace, "the broker is at its memory limit")
		}
	}
	return nil
}

// pause waits a little, and reports false if the store has been given up.
func (s *Settler) pause() bool {
	return timer.SleepUntil(timer.Now()+quota.PollMillis, nil, s.Life.Abandoned)
}
