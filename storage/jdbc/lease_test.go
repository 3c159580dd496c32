package jdbc

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ferrymq/ferry/storage"
)

// standBy starts a second broker, and returns once it is waiting.
func (s site) standBy() (holder string, took <-chan storage.Store) {
	s.Helper()
	waiting, opened, ended := make(chan string, 1), make(chan storage.Store, 1), make(chan struct{})
	s.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		defer close(waiting)
		defer close(opened)
		store, err := Open(s.Context(), storage.Options{BrokerName: "second", Standby: func(h string) { waiting <- h }}, s.options)
		if err != nil {
			s.Error(err)
			return
		}
		opened <- store
		select {
		case waiting <- "nobody":
		default:
		}
		<-s.Context().Done()
		_ = store.Close() // the case has checked what it cares about
	}()
	return <-waiting, opened
}

func testStandby(s site) {
	master := s.open()
	must(s, storage.ApplyAndWait(master, oneMessage()))
	holder, took := s.standBy()
	if !strings.Contains(holder, "broker first (pid ") {
		s.Errorf("the holder is %q", holder)
	}
	first := master.Status().LeaseEnds
	eventually(s.T, "a renewal", func() bool { return master.Status().LeaseEnds.After(first) })
	if len(took) > 0 {
		s.Fatal("the standby took a lease that was being renewed")
	}

	must(s, master.Close())
	if ends := master.Status().LeaseEnds; ends.IsZero() || ends.After(time.Now()) {
		s.Errorf("a closed store's lease ends at %v", ends)
	}
	if last := (<-took).LastSeq(); last != 2 {
		s.Errorf("the new master's LastSeq = %d, want 2", last)
	}
	s.requireRows("SELECT broker_name FROM activemq_lock", "second")
}

func testLeaseRunsOut(s site) {
	// The standby looks less often than the server drops an idle writer.
	s.options.Lease, s.options.LockPoll = 2*time.Second, 1200*time.Millisecond
	master := s.open()
	mayDeliverUntil := master.Status().LeaseEnds
	master.(*store).db.Abandon() // it neither renews nor releases
	_, took := s.standBy()
	if <-took; time.Now().Before(mayDeliverUntil) {
		s.Error("the standby took over while the master could still deliver")
	}
}

func requireFenced(s site, old storage.Store, want string) {
	s.Helper()
	for _, b := range []*storage.Batch{{Adds: []storage.Add{message(3, "", 1)}}, {}} {
		if err := storage.ApplyAndWait(old, b); !errors.Is(err, storage.ErrFenced) || !strings.Contains(err.Error(), want) {
			s.Errorf("a batch got %v, want ErrFenced and %q", err, want)
		}
	}
	if status := old.Status(); !errors.Is(status.Err, storage.ErrFenced) || status.LeaseEnds.After(time.Now()) {
		s.Errorf("Status = %+v", status)
	}
	must(s, old.Close())
}

func testFencing(s site) {
	// No renewal comes in time to warn the old master: only the write's own check can stop it.
	s.options.Lease = time.Hour
	old := s.open()
	must(s, storage.ApplyAndWait(old, oneMessage()))
	s.exec("UPDATE activemq_lock SET time = 0")
	_, took := s.standBy()
	<-took
	requireFenced(s, old, "broker second")
	s.requireRows("SELECT id FROM activemq_msgs", "2")
	s.requireRows("SELECT broker_name FROM activemq_lock", "second")
}

func testRewind(s site) {
	store := s.open()
	must(s, storage.ApplyAndWait(store, oneMessage()))
	s.exec("UPDATE ferry_state SET commit_number = commit_number - 1")
	requireFenced(s, store, "gone back in time")
}

func testElection(s site) {
	const brokers = 4
	s.options.Lease = time.Hour
	masters := make(chan storage.Store, brokers)
	for range brokers {
		go func() {
			ctx, cancel := context.WithCancel(s.Context())
			defer cancel()
			store, err := Open(ctx, storage.Options{Standby: func(string) { cancel() }}, s.options)
			if err != nil && !errors.Is(err, context.Canceled) {
				s.Error(err)
			}
			masters <- store
		}()
	}
	var elected []storage.Store
	for range brokers {
		if store := <-masters; store != nil {
			elected = append(elected, store)
		}
	}
	if len(elected) != 1 {
		s.Errorf("%d masters were elected", len(elected))
	}
	for _, store := range elected {
		must(s, store.Close())
	}
}
